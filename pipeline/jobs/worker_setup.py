"""Imported first by the process that local workers are forked from, and by no other."""

import gc

# Imports and readers make many objects and few cycles, so the usual frequent collections find nothing.
gc.set_threshold(200_000, 20, 20)
