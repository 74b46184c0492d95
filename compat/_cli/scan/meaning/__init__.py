"""From one file to its summary: abstract values, gates and guards."""
