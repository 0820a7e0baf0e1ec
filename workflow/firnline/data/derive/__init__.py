"""Datasets that the user's own function makes of others."""
