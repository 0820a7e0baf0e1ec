"""Checks of a dataset's files and values."""
