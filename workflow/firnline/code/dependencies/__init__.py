"""What a result depends on besides its key: its record, and whether that still holds."""
