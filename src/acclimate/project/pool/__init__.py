"""Create a project's pool of items, grow it, and keep it in sync with the image files."""
