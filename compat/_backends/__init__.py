"""What a value is made of, in each framework. A backend loads only when it is needed."""
