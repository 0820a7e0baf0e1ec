"""The batch system that jobs are sent to."""

from firnline.compute.batch.system import BatchSystem


def batch_system() -> BatchSystem:
    from firnline.compute.lsf.system import Lsf

    return Lsf()
