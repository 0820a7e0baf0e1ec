"""Which checkpoints count as distinct members of an ensemble."""

from firnline.train.lineage.family import best_of_each_trial
from firnline.train.lineage.models import Checkpoint


def checkpoint(name, files, loss, parent=None):
    return Checkpoint(
        id=name,
        trial_id=name[0],
        generation=int(name[1]),
        parent_id=parent,
        params={},
        variant={},
        seed=0,
        status="ok",
        metrics={"loss": loss},
        path=name,
        sha256=files,
    )


def members(*checkpoints):
    return [each.id for each in best_of_each_trial(checkpoints, "loss", "min")]


def test_trials_that_save_the_same_files_are_distinct_if_their_scores_differ():
    trials = checkpoint("a1", "same", 2), checkpoint("b1", "same", 1), checkpoint("c1", "same", 2)
    assert members(*trials) == ["b1", "a1"]


def test_files_that_were_handed_down_are_a_clone_whatever_they_score():
    first = checkpoint("a1", "x", 1), checkpoint("b1", "y", 5)
    copied = checkpoint("b2", "x", 1.1, "a1"), checkpoint("b3", "x", 1.2, "b2")
    assert members(*first, *copied) == ["a1", "b1"]
    assert members(*first, *copied, checkpoint("b4", "z", 2, "b3")) == ["a1", "b4"]
