"""Submissions and their state, for the executor, `status` and `gc` alike."""

from firnline.batch.system import BatchSystem


def batch_system() -> BatchSystem:
    from firnline.batch.lsf.system import Lsf

    return Lsf()
