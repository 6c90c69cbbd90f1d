"""Using a trained run: opening its models, predicting with them, and exporting them."""
