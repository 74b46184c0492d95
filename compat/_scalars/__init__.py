"""Reading one number, and the public casts."""
