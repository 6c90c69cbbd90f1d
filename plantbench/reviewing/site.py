"""Writing a page that opens from its folder, with no server."""

import json
from importlib import resources
from typing import Any

from plantbench.outputs import Outputs

PAGE = "index.html"
FILES = [PAGE, "data.js", "page.js", "saving.js", "page.css"]


def write_page(outputs: Outputs, name: str, data: dict[str, Any]) -> None:
    """`name` is `onsets` or `corners`. The data is a script, since a page that is a file may not fetch another."""
    pages = resources.files("plantbench.reviewing") / "pages"
    outputs.write("data.js", f"window.DATA = {json.dumps(data, allow_nan=False, separators=(',', ':'))};".encode())
    sources = {"page.js": f"{name}.js", "saving.js": "saving.js", "page.css": "page.css", PAGE: f"{name}.html"}
    for target, source in sources.items():
        outputs.write(target, (pages / source).read_bytes())
    outputs.remove_stale()
