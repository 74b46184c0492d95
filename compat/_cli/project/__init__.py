"""A user's project: its root, its settings, its declared range and its files."""
