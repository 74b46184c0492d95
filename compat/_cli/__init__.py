"""The tools: the report of what is installed, the scan, `since` and `matrix`.

They run on a maintainer's machine, and the library never imports them. `main.py` has the commands.
"""
