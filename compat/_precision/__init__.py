"""Scalars, clipping, pooling and feeds: the places where a double gets narrowed."""
