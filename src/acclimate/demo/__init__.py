"""A demonstration of the whole loop on generated data, which needs no data set."""
