"""Taking over the training of another key, where a trainer could not tell the two apart."""
