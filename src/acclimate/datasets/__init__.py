"""Readers that turn directories, tables, archives and in-memory data into a `Dataset`."""
