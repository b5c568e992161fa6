"""What the instruction tables of `msprof op simulator` add to its traces."""
