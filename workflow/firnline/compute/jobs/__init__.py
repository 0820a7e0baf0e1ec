"""What happens around every job: its guard, its attempt record and its manifest."""
