"""One self-contained HTML page on a project's model and data."""
