"""One writer for each key, on any file system."""
