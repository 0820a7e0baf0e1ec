"""Where pickles in users' checkpoints look for these classes."""

from firnline.train.calls.trial import Source, Trial

__all__ = ["Source", "Trial"]
