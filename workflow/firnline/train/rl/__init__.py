"""Reinforcement learning on climate windows, with pointers for observations."""
