"""Turns a plan into a program."""
