"""Window variants over a dataset."""

# Part of every key of this stage. Raise it when the same inputs would give another result.
VERSION = 1
