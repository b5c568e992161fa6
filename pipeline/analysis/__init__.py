"""Runs the SQL over events; diagnosis; comparison."""
