"""One function for each code, grouped by subject."""
