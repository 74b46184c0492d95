"""The table of upstream changes, and which of them the installed release has."""
