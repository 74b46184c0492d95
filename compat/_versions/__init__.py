"""Parsing, detection and gates. Nothing here imports a framework."""
