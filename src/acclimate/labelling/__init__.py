"""The workflow behind the labelling page, independent of HTTP. Several tabs and several servers can share a project."""
