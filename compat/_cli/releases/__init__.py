"""What each release of a framework has, and the commands that ask."""
