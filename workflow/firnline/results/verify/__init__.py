"""Checking results against their records, back to the source files."""
