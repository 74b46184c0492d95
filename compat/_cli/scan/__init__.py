"""The scan for faulty hand-written gates and sizes. It reads code, and never runs it."""
