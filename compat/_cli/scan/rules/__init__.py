"""The rules, one code a file. `codes.py` lists them."""
