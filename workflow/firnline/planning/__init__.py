"""From a config to keyed, frozen plans. It asks the stages, and names none."""
