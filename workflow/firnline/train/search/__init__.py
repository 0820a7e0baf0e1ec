"""Schedulers: from a run's ledger to its next assignments."""
