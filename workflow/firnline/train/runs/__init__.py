"""Runs: a trainer called once, or as a population."""
