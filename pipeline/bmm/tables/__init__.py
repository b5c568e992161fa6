"""Plans and their times as columns, for users to read and write."""
