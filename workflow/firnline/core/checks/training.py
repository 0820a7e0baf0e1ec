"""Checks of what a trainer did in a call."""
