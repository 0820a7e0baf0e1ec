"""A live view of the running sweeps. It reads only files, and asks no batch system."""
