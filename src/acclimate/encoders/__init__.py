"""Encoders: networks with their preprocessing, the runtimes that execute them, and the embedding cache."""
