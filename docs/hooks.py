"""An MkDocs hook that generates the command reference from the commands' help texts."""

import subprocess
import sys

PLACEHOLDER = "<!-- generated command reference -->"


def on_page_markdown(markdown: str, **_: object) -> str:
    """Replace the placeholder with Typer's Markdown for each command."""
    if PLACEHOLDER not in markdown:
        return markdown
    command = [sys.executable, "-m", "typer", "acclimate.cli", "utils", "docs", "--name", "acclimate"]
    reference = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return markdown.replace(PLACEHOLDER, reference[reference.index("\n## ") :])
