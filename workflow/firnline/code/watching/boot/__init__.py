"""A call puts this folder on PYTHONPATH, so that each Python that it starts is watched."""
