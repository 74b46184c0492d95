"""What the code means: its values, what guards each line, and how its modules link up."""
