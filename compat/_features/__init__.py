"""The table of upstream changes, and picking adapters from it."""
