"""Cases and plans in a table."""
