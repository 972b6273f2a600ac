"""A project's directory: SQLite for items, classes, annotations and batches, and files for embeddings and models.

An item's index is its row number in the `source` or `target` table, and in the embedding file of the same name.
"""
