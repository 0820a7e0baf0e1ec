"""What every room needs: errors, files, locks, processes, stored records and strict settings."""
