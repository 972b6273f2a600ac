"""Run a model on data sets: read, embed and predict, evaluate, and test for drift."""
