"""Access to the manual's code examples, so that tests run them as printed."""

import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def read_example(marker):
    """Return the one Python code block in the manual that contains the text `marker`."""
    pages = (path.read_text() for path in DOCS_DIRECTORY.rglob("*.md"))
    blocks = (block for page in pages for block in re.findall(r"```python\n(.*?)```", page, re.S))
    [example] = [block for block in blocks if marker in block]
    return example
