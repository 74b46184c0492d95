"""The scan. docs/architecture.md follows one file through it."""
