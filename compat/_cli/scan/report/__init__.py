"""What becomes of findings: the formats, the baseline and the fixes."""
