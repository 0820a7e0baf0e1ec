"""Submissions and their state, for the executor, `status` and `gc` alike."""
