"""Reading what a campaign has stored: its state, its integrity, and one ranking with its faces."""
