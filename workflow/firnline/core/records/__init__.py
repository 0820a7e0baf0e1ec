"""The formats of what is stored under results/."""
