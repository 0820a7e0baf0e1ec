"""Strict loading of a campaign's config file."""
