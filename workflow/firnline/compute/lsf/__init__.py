"""IBM Spectrum LSF and its relatives."""
