"""The vendor's simulators as back ends."""
