"""Tables + one fold → batches."""

import os

# albumentations asks PyPI for its newest version when imported, unless this is set first.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
