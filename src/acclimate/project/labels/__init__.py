"""Annotations: how they are imported and stored, and the labels that result from them."""
