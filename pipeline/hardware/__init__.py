"""Devices, data types, parameter sets and the cost of one instruction."""
