"""Which runs are one setting, which settings compete, and which is best: for jobs and tables."""
