"""Variants that the user's own function builds."""
