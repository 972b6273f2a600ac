"""The labelling page: its static files, and the HTTP server that exposes `acclimate.labelling` to them."""
