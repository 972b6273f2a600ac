"""Detect where a data set on disk keeps its images and their classes."""
