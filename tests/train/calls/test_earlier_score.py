"""A best score beside only the last weights is refused, and sound calls that look alike are not."""

import re

import pytest

from tests.train.calls.programs import PBT
from tests.train.runs.in_process import finished, train

TRAINER = """
    import argparse, copy, os, pickle, torch

    def fit(trial):
        model, best, history = torch.nn.Linear(2, 2), 9.0, {"val": []}
        optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
        last, other = trial.checkpoint_dir / "last.pt", trial.checkpoint_dir / "other.pt"
        for epoch, points in enumerate(POINTS):
            for _ in range(2):
                model(torch.ones(2)).sum().backward()
                optimizer.step()
            loss = points / 7
            history["val"].append(loss)
            if loss < best:
                best = loss
                ON_BEST
        ENDING

    def train(trial):
        return {"loss": fit(trial)}
"""
SAVE = "torch.save(model.state_dict(), last)"
COPY = "kept = copy.deepcopy(model.state_dict())"
WHOLE = "torch.save({'model': model, 'optimizer': optimizer.state_dict(), 'epoch': epoch}, last)"
FAULTY = {
    "the best": ("pass", f"{SAVE}; return best"),
    "the least": ("pass", f"{SAVE}; return min(history['val'])"),
    "with its optimizer": ("pass", f"{WHOLE}; return float(best)"),
    "in two files": ("pass", f"{SAVE}; torch.save(optimizer.state_dict(), other); return best"),
    "to an open file": ("pass", "torch.save(model, open(last, 'wb')); return best"),
    "with its settings": ("pass", "torch.save([model, argparse.Namespace()], last); return best"),
    "not copied": ("kept = model.state_dict()", "torch.save(kept, last); return best"),
}
SOUND = {
    "the last": ("pass", f"{SAVE}; return loss"),
    "computed anew": ("pass", f"{SAVE}; return POINTS[1] / 7"),
    "both files": ("torch.save(model.state_dict(), other)", f"{SAVE}; return best"),
    "the last twice": ("torch.save(model.state_dict(), other)", f"{SAVE}; {SAVE}; return best"),
    "both, one pickled": ("pickle.dump(model, open(other, 'wb'))", f"{SAVE}; return best"),
    "both in one file": (COPY, "torch.save([kept, model.state_dict()], last); return best"),
    "one hidden": (COPY, "torch.save([argparse.Namespace(k=kept), model], last); return best"),
    "a copy": (COPY, "torch.save(kept, last); return best"),
    "moved over the last": (
        "torch.save(model.state_dict(), other)",
        f"{SAVE}; os.replace(other, last); return best",
    ),
    "copied back": (COPY, f"model.weight.data.copy_(kept['weight']); {SAVE}; return best"),
    "copied back from a model": (
        "kept = argparse.Namespace(model=copy.deepcopy(model))",
        f"model.weight.data.copy_(kept.model.weight); {SAVE}; return best",
    ),
    "copied back from NumPy": (
        "kept = [model.weight.detach().numpy().copy()]",
        f"model.weight.data.copy_(torch.tensor(kept[0])); {SAVE}; return best",
    ),
    "restored": (COPY, f"model.load_state_dict(kept); {SAVE}; return best"),
}


def is_refused(campaign, on_best, ending, points):
    text = TRAINER.replace("ON_BEST", on_best).replace("ENDING", ending)
    campaign.write("t.py", f"{text}    POINTS = {points}")
    status, log = train(campaign, trainer="t.py:train", metric="loss")
    assert status == ("accept: [unsaved-score]" in log), log
    return bool(status)


@pytest.mark.parametrize("habit", FAULTY | SOUND)
def test_a_best_score_needs_its_weights(campaign, habit):
    assert is_refused(campaign, *(FAULTY | SOUND)[habit], [3, 1, 2]) == (habit in FAULTY)


@pytest.mark.parametrize(
    ("score", "points", "expected"),
    [
        ("best", [3, 2, 1], False),
        ("loss", [1, 2, 1], False),
        ("best", [1, 2, 1], False),
        ("best", [1, 2, 3, 4], True),
    ],
)
def test_only_a_score_from_before_the_last_steps_counts(campaign, score, points, expected):
    assert is_refused(campaign, "pass", f"{SAVE}; return {score}", points) == expected


PICKS_ON_THE_SPOT = """
    import argparse, json, numpy, torch

    SCORES = iter(POINTS)

    def evaluate(model):
        return next(SCORES) / 7

    def train(trial=None):
        model, best, state = torch.nn.Linear(2, 2), 9.0, argparse.Namespace(best=9.0)
        optimizer, worst = torch.optim.SGD(model.parameters(), lr=0.1), 0.0
        for epoch in range(3):
            BEFORE
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            AFTER
        ENDING
        torch.save(model.state_dict(), "last.pt")
        print(f"loss: {SCORE:.3f}")
        return {"loss": SCORE}

    if __name__ == "__main__":
        train()
"""
PICK = "best = min(best, evaluate(model))"
PLAIN = {"POINTS": "[3, 1, 2]", "BEFORE": "pass", "AFTER": PICK, "ENDING": "pass", "SCORE": "best"}
IN_STATE = {"AFTER": "state.best = min([evaluate(model), state.best])", "SCORE": "state.best"}
TIE = {"POINTS": "[3, 1, 1]"}
PICKS = {
    "the best": ({}, True),
    "the first is the best": ({"POINTS": "[1, 2, 3]"}, True),
    "in an object": (IN_STATE, True),
    "by NumPy": ({"AFTER": "best = numpy.minimum(best, evaluate(model))"}, True),
    "the last is the best": ({"POINTS": "[3, 2, 1]"}, False),
    "the last, by NumPy": (
        {"POINTS": "[3, 2, 1]", "AFTER": PICK.replace("min", "numpy.minimum")},
        False,
    ),
    "a tie in a variable": (
        TIE | {"AFTER": "loss = evaluate(model); best = min(best, loss)"},
        False,
    ),
    "a tie that is picked": (
        TIE | {"AFTER": "loss = evaluate(model); best = min(loss, best)", "SCORE": "loss"},
        False,
    ),
    "a tie that is saved": (
        TIE | {"AFTER": "s = evaluate(model),; is_best = s[0] <= best; best = min(best, s[0])"},
        False,
    ),
    "a goal": ({"AFTER": f"{PICK}; is_done = best <= 0.01"}, True),
    "clipped": (TIE | {"AFTER": "best = evaluate(model); best = numpy.minimum(best, 9)"}, False),
    "capped": ({"AFTER": "best = evaluate(model); best = min(best, 0.1)"}, False),
    "of the epoch's thresholds": (
        TIE | {"BEFORE": "best = 9.0", "AFTER": PICK.replace("min", "numpy.minimum")},
        False,
    ),
    "a peak": (
        {"AFTER": "worst = max(worst, evaluate(model))", "SCORE": "worst"},
        False,
    ),
    "a training loss": ({"POINTS": "[3, 2, 1]", "BEFORE": PICK, "AFTER": "pass"}, False),
    "refitted": ({"ENDING": "optimizer.step()"}, False),
    "each epoch kept": ({"AFTER": f"{PICK}; torch.save(model, f'{{epoch}}.pt')"}, False),
}


@pytest.mark.parametrize("habit", PICKS)
def test_a_best_score_needs_no_variable_for_the_epochs_own(campaign, habit):
    changes, is_faulty = PICKS[habit]
    status, log = train(campaign, **picking(campaign, changes), trainer="t.py:train")
    assert status == is_faulty == ("accept: [unsaved-score]" in log), log


def picking(campaign, changes):
    text = re.sub(r"\b[A-Z]+\b", lambda m: (PLAIN | changes).get(m[0], m[0]), PICKS_ON_THE_SPOT)
    campaign.write("t.py", text)
    return {"metric": "loss", "mode": "min"}


RATIO = "wrong = next(SCORES); best = min(best, wrong / 7)\n" + 12 * " "
ROW = "open('log.csv', 'a').write('loss,best\\n' * (not epoch) + f'{wrong / 7},{best}\\n')"


@pytest.mark.parametrize(
    ("report", "points", "is_faulty"),
    [
        ("print('val', round(wrong / 7, 3), f'best {best:.2f}')", "[3, 1, 1.001]", False),
        ("print(f'val {wrong / 7:.3f} best {best:.1%}')", "[3, 1, 1]", False),
        (ROW, "[3, 1, 1]", False),
        ("print(f'val {best:.3f} last {wrong / 7:.3f} best {best:.1%}')", "[3, 1, 2]", True),
        ("print(json.dumps({'loss': best, 'best': best}))", "[3, 1, 2]", True),
    ],
)
def test_a_last_score_may_look_like_the_best_beside_it(campaign, report, points, is_faulty):
    sweep = picking(campaign, {"POINTS": points, "AFTER": RATIO + report})
    source = {"file": "log.csv"} if report == ROW else r'(?:val|"loss":) ([^ ,]+)'
    status, log = train(campaign, **sweep, command="python t.py", metrics_from={"loss": source})
    assert status == is_faulty == ("accept: [unsaved-score]" in log), log


UNDISTURBED = """
    import gc, json, weakref, torch

    def step(model):
        model(torch.ones(2)).sum().backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()

    def fold(file):
        model = torch.nn.Linear(2, 2)
        step(model)
        torch.save(model.state_dict(), file)
        return weakref.ref(model)

    def with_settings(width=2):
        settings = locals()
        model = torch.nn.Linear(width, 2)
        step(model)
        return json.dumps(settings)

    class Tensor:
        __slots__, ndim = (), 0

    class Entries(dict):
        __getattr__ = dict.__getitem__

        def __reduce_ex__(self, protocol):
            return dict, (dict(self),)

    def train(trial, other=Tensor()):
        first = fold(trial.checkpoint_dir / "model.pt")
        model = torch.nn.Linear(2, 2)
        second = weakref.ref(model)
        step(model)
        torch.save(Entries(model.state_dict()), "entries.pt")
        del model
        gc.collect()
        assert (first(), second()) == (None, None)
        assert with_settings() == '{"width": 2}'
        return {"loss": 1}
"""


def test_the_watch_keeps_no_model_alive_and_leaves_other_objects_alone(campaign):
    campaign.write("t.py", UNDISTURBED)
    finished(campaign, trainer="t.py:train", metric="loss")


PRINTS_A_LOSS = """
    import weakref, torch

    def validate(model):
        batch = torch.ones(2)
        loss = model(batch).sum()
        print(f"loss: {loss.item()}")
        return weakref.ref(batch)

    model = torch.nn.Linear(2, 2)
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    assert validate(model)() is None
"""


def test_a_printed_loss_does_not_keep_its_batch_alive(campaign):
    campaign.write("t.py", PRINTS_A_LOSS)
    finished(campaign, command="python t.py", metric="loss", metrics_from={"loss": r"loss: (\S+)"})


CARRIES_ITS_BEST = """
    import torch

    def train(trial):
        model, best = torch.nn.Linear(2, 2), 9.0
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        if trial.source:
            saved = torch.load("last.pt")
            model.load_state_dict(saved["model"])
            best = saved["best"]
        model(torch.ones(2)).sum().backward()
        optimizer.step()
        loss = POINTS[trial.generation - 1] / 7
        if loss < best:
            best = loss
            ON_BEST
        torch.save({"model": model.state_dict(), "best": best, "loss": loss}, "last.pt")
        return {"loss": SCORE}
"""


@pytest.mark.parametrize(
    ("score", "on_best", "points", "status"),
    [
        ("best", "pass", [1, 2], 1),
        ("best", "pass", [1, 1], 0),
        ("best", "torch.save(model.state_dict(), 'best.pt')", [1, 2], 0),
        ("loss", "pass", [1, 2], 0),
    ],
)
def test_a_best_score_of_the_source_needs_its_weights(campaign, score, on_best, points, status):
    text = CARRIES_ITS_BEST.replace("SCORE", score).replace("ON_BEST", on_best)
    campaign.write("t.py", text.replace("POINTS", str(points)))
    found, log = train(campaign, **PBT, trainer="t.py:train", checkpoint="*.pt")
    assert found == status == ("accept: [unsaved-score]" in log), log
