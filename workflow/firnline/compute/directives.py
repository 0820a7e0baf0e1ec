"""What an existing job script asks of its batch system."""

from firnline.compute.lsf.directives import SUBMISSION_FOLDER, Directives, read_directives

__all__ = ["SUBMISSION_FOLDER", "Directives", "read_directives"]
