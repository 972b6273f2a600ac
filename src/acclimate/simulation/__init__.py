"""Compare methods on targets whose labels are known, with an oracle in place of the annotator."""
