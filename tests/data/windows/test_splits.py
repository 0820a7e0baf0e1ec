"""Which windows there are, and that none of them leaks."""

import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from firnline import open_windows
from firnline.core.errors import FirnlineError
from firnline.data.windows.settings import SPLITS, WindowsConfig
from tests.data.ingest.archives import at_times, field, save
from tests.data.ingest.jobs import ingest, make_windows

DAYS = 60
TIMES = {
    "a": [day for day in range(DAYS) if day not in (7, 30, 31)],
    "b": [day for day in range(12, DAYS) if day != 50],
    "c": list(range(55)),
    "d": list(range(DAYS)),
}


@pytest.fixture(scope="module")
def gappy(tmp_path_factory):
    """The first cell of each step holds 1000 * member + day."""
    campaign = tmp_path_factory.mktemp("gappy")
    for number, (member, days) in enumerate(TIMES.items()):
        save(field(DAYS).isel(time=days) / 100 + 1000 * number, campaign / f"{member}.nc")
    return ingest(campaign, files="{member}.nc")


def date(day):
    return (
        f"2000-01-{day + 1:02}" if day < 31 else f"2000-02-{day - 30:02}" if day < 59 else "2000-03"
    )


@st.composite
def splits(draw):
    """A split's settings, and the split of each member and day."""
    names = draw(st.permutations(SPLITS))
    kind = draw(st.sampled_from(["fraction", "period", "member"]))
    if kind == "member":
        members = draw(st.permutations("abcd"))
        chosen = dict(zip(names, [members[:2], members[2:3], members[3:]], strict=True))
        return chosen, lambda member, _: next(n for n in names if member in chosen[n])
    first, second = draw(st.integers(8, 25)), draw(st.integers(35, 50))
    spans = [range(first), range(first, second), range(second, DAYS)]
    if kind == "fraction":
        names, chosen = SPLITS, {n: len(s) / DAYS for n, s in zip(SPLITS, spans, strict=True)}
    else:
        spans[1] = spans[1][draw(st.integers(0, 2)) :]
        chosen = {n: [date(s[0]), date(s[-1])] for n, s in zip(names, spans, strict=True)}
    owners = {day: name for name, span in zip(names, spans, strict=True) for day in span}
    return chosen, lambda _, day: owners.get(day)


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    splits(),
    st.sets(st.integers(1, 5), min_size=1, max_size=2),
    st.sets(st.integers(1, 3), min_size=1),
)
def test_windows_never_leak(gappy, split, lengths, leads):
    chosen, owner = split
    made = make_windows(
        gappy, length=sorted(lengths), lead=sorted(leads), split=chosen, transform="none"
    )
    owners = {
        1000 * number + day: owner(member, day)
        for number, (member, days) in enumerate(TIMES.items())
        for day in days
    }
    allowed = {"train": {"train"}, "val": {"train", "val", None}, "test": {*SPLITS, None}}
    training = [step for step, name in owners.items() if name == "train"]
    for variant in made.outcome.details["variants"]:
        windows = open_windows(made.path, **variant["settings"])
        for name in SPLITS:
            span = windows.length + windows.lead if name == "train" else max(lengths) + max(leads)
            expected = [
                step
                for step in owners
                if owners[step] == name
                and all(owners.get(step - back, "gap") in allowed[name] for back in range(span))
            ]
            inputs, targets = next(getattr(windows, name).batches(999, shuffle=False))
            assert targets[:, 0, 0, 0].tolist() == expected
            behind = np.arange(-windows.length + 1, 1) - windows.lead
            np.testing.assert_array_equal(inputs[:, :, 0, 0, 0], np.c_[expected] + behind)
            assert variant["samples"][name] == len(expected)
        assert windows.mean["tas"] == pytest.approx(np.mean(training) + 0.115, abs=1e-4)


def test_nothing_in_training_depends_on_held_out_values(tmp_path):
    source, seen = field(1500), []
    for _ in range(2):
        save(source, tmp_path / "a.nc")
        made = make_windows(
            ingest(tmp_path), transform=["anomaly+standardize", "log1p+standardize"]
        )
        seen.append([(made.path / "climatology.npy").read_bytes()])
        for variant in made.outcome.details["variants"]:
            batch = next(open_windows(made.path, **variant["settings"]).train.batches(9999))
            seen[-1] += [part.tobytes() for part in batch]
        source.tas[1050:] *= 7
    assert seen[0] == seen[1]


def test_no_window_crosses_an_irregular_step(tmp_path):
    save(at_times([*range(20), *np.arange(20.5, 40)]), tmp_path / "a.nc")
    windows = open_windows(make_windows(ingest(tmp_path)).path)
    assert windows.train.stretches() == [range(1, 19), range(21, 27)]
    with pytest.raises(FirnlineError, match="Pointer 20 does not end 2"):
        windows.gather([20])


def test_stride_thins_training_only(gappy):
    made = make_windows(gappy, stride=[1, 3])
    every, third = (open_windows(made.path, stride=stride) for stride in (1, 3))
    assert third.train.pointers.tolist() == [p for r in every.train.stretches() for p in r[::3]]
    assert third.train.stretches() == every.train.stretches()
    assert third.val.pointers.tolist() == every.val.pointers.tolist()
    assert made.outcome.details["variants"][1]["samples"]["train"] == len(third.train)


def test_fractions_of_the_members(gappy):
    made = make_windows(gappy, split={"by": "member", "train": 0.5, "val": 0.25, "test": 0.25})
    members = [share["members"] for share in made.outcome.details["split"].values()]
    assert members == [["a", "b"], ["c"], ["d"]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"length": [2, 42]}, "train split has no window.*153 of the 219.*needs 43.*has 42"),
        ({"split": {"train": 2000, "val": 2001, "test": 2002}}, "val split has no window.* 0 of"),
        (
            {"split": {"train": ["a", "b"], "val": "b", "test": "c"}},
            "train and val splits share 47",
        ),
        ({"split": {"train": "a", "val": "b", "test": "e"}}, "member 'e'"),
        ({"inputs": "tos", "targets": "pr"}, "(?s)`inputs` names 'tos'.*'tas'.*`targets` names"),
    ],
)
def test_refusal(settings, cause, gappy):
    with pytest.raises(FirnlineError, match=cause):
        make_windows(gappy, **settings)


def test_golden_windows(tmp_path):
    """If this fails, the same dataset gives other windows: raise `version`, then record it here."""
    source = field(900).isel(time=np.delete(np.arange(900), 40)) ** 2 % 37
    save(source, tmp_path / "a.nc")
    transforms = ["standardize", "anomaly+standardize", "log1p+standardize"]
    split = {"train": 0.85, "val": 0.1, "test": 0.05}
    made = make_windows(ingest(tmp_path), lead=2, stride=2, transform=transforms, split=split)
    order, sums = hashlib.sha256(), []
    for transform in transforms:
        windows = open_windows(made.path, transform=transform)
        for name in SPLITS:
            order.update(np.concatenate(list(getattr(windows, name).pointer_batches(9))).tobytes())
        sums.append(float(sum(np.abs(part).sum() for part in next(windows.train.batches(4)))))
    assert order.hexdigest()[:16] == "cb773fd9b72e5a42"
    assert sums == pytest.approx([112.98132, 113.85028, 102.24744], rel=1e-5)


def configured(**settings):
    return WindowsConfig.model_validate({"dataset": "a", "length": 2, **settings})


def test_variants_are_the_product_of_the_lists():
    config = configured(
        length=[1, 2], inputs=[["a"], ["a", "b"]], targets=["a", "b"], transform="p.py:f"
    )
    assert [(v["length"], v["inputs"], v["targets"]) for v in config.variants()] == [
        (length, inputs, ["a", "b"]) for length in (1, 2) for inputs in (["a"], ["a", "b"])
    ]
    assert config.references() == ["p.py:f"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (
            {
                "lead": 1,
                "transform": "Standardise",
                "split": {"train": 0.7, "val": 0.15, "test": 0.15},
            },
            {},
        ),
        (
            {"targets": "a", "transform": "log1p + standardize"},
            {"targets": [["a"]], "transform": ["log1p+standardize"]},
        ),
        (
            {"split": {"train": [1920, 1990], "val": 1991, "test": [2, 1]}},
            {
                "split": {
                    "train": {"period": [1920, 1990]},
                    "val": ["1991", 1991],
                    "test": {"members": ["1", "2"]},
                }
            },
        ),
        (
            {"split": {"by": "member", "train": [1001, 1011], "val": 3, "test": "r1"}},
            {"split": {"train": {"members": [1001, 1011]}, "val": [3], "test": ["r1"]}},
        ),
    ],
)
def test_spellings_of_one_meaning_dump_alike(a, b):
    first, second = (configured(**s).model_dump(mode="json", exclude_defaults=True) for s in (a, b))
    assert first == second
    assert WindowsConfig.model_validate(first) == configured(**a)
    assert WindowsConfig.model_validate(configured(**a).model_dump(mode="json")) == configured(**a)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"length": [2, 2]}, "List it once"),
        ({"transform": "anomoly"}, "Did you mean 'anomaly'"),
        ({"transform": "prep:f"}, "train.py:train"),
        ({"transform": []}, "at least 1"),
        ({"split": {"train": 0.7, "val": 0.2, "test": 0.2}}, "add up to 1.1"),
        ({"split": {"train": 70, "val": 15, "test": 15}}, "less than 1"),
        ({"split": {"train": 0.7, "val": 0.2, "test": 2000}}, "all three"),
    ],
)
def test_bad_setting(settings, fix):
    with pytest.raises(ValidationError, match=fix):
        configured(**settings)
