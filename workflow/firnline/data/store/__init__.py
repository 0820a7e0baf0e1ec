"""A dataset's Zarr store: its layout, its writer and its reader."""
