"""Looking after a campaign: starting one, its state, its integrity and its disk space."""
