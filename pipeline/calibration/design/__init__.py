"""Chooses the runs that would teach most: `npupipe experiment`."""
