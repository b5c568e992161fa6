"""A plan as a PTO kernel, made from the program that the simulator runs."""
