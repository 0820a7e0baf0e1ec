"""Window variants over a dataset."""
