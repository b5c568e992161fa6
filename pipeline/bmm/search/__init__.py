"""Proposes plans for each branch, and finds a case's fastest."""
