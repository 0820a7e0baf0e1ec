"""Runs and their forecasts: schedulers, calls of a trainer, the ledger and built-in trainers."""
