"""Signals that end a job, and children that end with their parent."""
