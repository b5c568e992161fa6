"""Cases, plans, their limits and timing, and the search for the best plan."""
