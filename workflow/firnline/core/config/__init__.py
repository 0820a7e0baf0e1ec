"""Strict loading of the config, and the kinds of setting that all stages share."""
