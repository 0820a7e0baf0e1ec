"""Slurm: how to ask, how to read the answer, and how to start a task on another node."""
