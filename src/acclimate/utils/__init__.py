"""File, process and text utilities that know nothing of the rest of the package."""
