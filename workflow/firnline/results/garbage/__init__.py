"""What no config reaches, and its removal."""
