"""Checks of what a result depends on besides its key."""
