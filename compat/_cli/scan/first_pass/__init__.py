"""The first pass: each file is read by itself, in a worker or from the cache, into plain data."""
