"""The embedded simulator: plan to program to timed events, and numeric replay."""
