"""Climate files to a store."""
