"""What the jobs of each key held and used, and a better request where they asked for too much."""
