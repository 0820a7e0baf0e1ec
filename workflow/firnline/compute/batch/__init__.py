"""The batch driver: all that submitting and following jobs takes, whatever the batch system."""
