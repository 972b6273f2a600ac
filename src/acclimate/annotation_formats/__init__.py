"""The file formats of labelling tools: writers of batches, and readers of annotations."""
