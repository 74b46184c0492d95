"""From all summaries to an answer: imports, callers, and the releases that reach a line."""
