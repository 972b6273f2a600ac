"""Readers of data in memory: frames, arrays, lists and data sets. None of their libraries is imported."""
