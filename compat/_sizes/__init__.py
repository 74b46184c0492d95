"""Element types, the sizes of one value, and totals."""
