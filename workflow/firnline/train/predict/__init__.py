"""A winner's forecasts, as a Zarr store in physical units."""
