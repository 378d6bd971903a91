"""`fit: tuned`: the columns, curves and pairs that the rows support, each shrunk to suit."""
