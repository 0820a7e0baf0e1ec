"""From a config to keyed, frozen tasks. Imports neither torch, Ray nor xarray."""
