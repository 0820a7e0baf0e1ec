"""The settings of a campaign's config file, and its strict loading."""
