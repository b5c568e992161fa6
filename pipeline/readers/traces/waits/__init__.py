"""What a wait was for, and how long it blocked, where a trace does not say."""
