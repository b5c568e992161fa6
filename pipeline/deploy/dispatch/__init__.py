"""A few rules from shapes to plans, which an operator team can ship."""
