"""The families of plans that the search considers."""
