"""The files that a project writes for its user."""
