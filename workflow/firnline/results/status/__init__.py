"""The state of every key of a campaign, as the disk tells it."""
