"""What a file says: its text, its tree, its scopes and its ignore comments."""
