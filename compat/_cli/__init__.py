"""The command line: the report, and its live check."""
