"""Results from Python, by the names that the commands take."""
