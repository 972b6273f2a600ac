"""Image decoding and preprocessing: from a file to an upright 8-bit RGB image, and to the input of a network."""
