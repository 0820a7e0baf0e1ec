"""What the Snakefile of a campaign folder imports. Users' folders name this module."""

from firnline.code.freezing.library import workflow_folder

SNAKEFILE = str(workflow_folder() / "Snakefile")
