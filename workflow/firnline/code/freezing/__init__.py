"""Snapshots of the code that a job runs."""
