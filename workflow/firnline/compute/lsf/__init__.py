"""IBM Spectrum LSF and its relatives."""

NAME_VARIABLE = "FIRNLINE_LSF_NAME"
"""A submission sets this to its unique name. Only then does a job trust LSF's variables."""
