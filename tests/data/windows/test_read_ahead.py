"""Batches that a thread reads ahead are those that the trainer would have read."""

import multiprocessing
import pickle
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from firnline import FirnlineError, open_windows
from firnline.data.store import buffers
from firnline.data.windows import batches, read_ahead
from firnline.data.windows.purity import Purity
from firnline.data.windows.reader import Windows
from firnline.data.windows.transforms import Pipeline
from tests import quick
from tests.campaigns import Campaign

TRANSFORMS = """
import numpy as np

FACTOR = np.array(2.0)

def doubled(values):
    return FACTOR * values

def noisy(values):
    return values + 0 * np.random.normal(size=values.shape)

def inverse(values):
    return np.minimum(values, 1 / (values - values))
"""
OWN = {name: f"prep.py:{name}" for name in ("doubled", "noisy", "inverse")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    campaign = Campaign(tmp_path_factory.mktemp("ahead"))
    quick.write_member(campaign, "a", range(80))
    campaign.write("prep.py", TRANSFORMS)
    transforms = ["standardize", OWN["doubled"], OWN["noisy"], OWN["inverse"]]
    windows = {"w": {"dataset": "d", "length": 2, "transform": transforms}}
    with np.errstate(all="ignore"):
        return quick.finish(campaign, datasets={"d": quick.DATASET}, windows=windows)[-1]


@pytest.fixture
def data(folder):
    return open_windows(folder, transform="standardize")


@pytest.fixture(autouse=True, params=[1, 16], ids=["one", "groups"])
def reads(request, monkeypatch):
    """For each read of a store, whether a thread made it. Every batch is worth a thread."""
    monkeypatch.setattr(read_ahead, "WORTH_A_THREAD", 0)
    monkeypatch.setattr(read_ahead, "WORTH_SWITCHING", 0)
    monkeypatch.setattr(read_ahead, "MOST_LOST", float("inf"))
    monkeypatch.setattr(read_ahead, "_GROUP_BATCHES", request.param)
    monkeypatch.setattr(buffers, "_WORTH_KEEPING", 0)
    made, read = [], Pipeline.read

    def noting(*arguments):
        made.append(threading.current_thread() is not threading.main_thread())
        return read(*arguments)

    monkeypatch.setattr(Pipeline, "read", noting)
    yield made
    assert not threads()


def threads():
    return [each for each in threading.enumerate() if "read-ahead" in each.name]


def slowly(loop):
    """As a trainer whose step lasts until all that was ordered is ready."""
    for batch in loop:
        yield batch
        for each in list(read_ahead._with_threads):
            each._thread.submit(bool).result()


def in_turn(data, size=4):
    order = [np.array(pointers) for pointers in data.train.pointer_batches(size, seed=1)]
    return [(data.gather(pointers), data.gather_targets(pointers)) for pointers in order]


@pytest.mark.parametrize("transform", ["standardize", OWN["doubled"]])
def test_only_the_first_batch_is_waited_for_and_none_is_overwritten(folder, reads, transform):
    data = open_windows(folder, transform=transform)
    expected = in_turn(data)
    reads.clear()
    kept = []
    for number, (inputs, targets) in enumerate(slowly(data.train.batches(4, seed=1))):
        np.testing.assert_equal((inputs, targets), expected[number])
        inputs[...] = number
        kept.append(inputs[0])
    assert reads == [False] * 2 + [True] * 2 * (len(expected) - 1)
    assert [np.unique(each).tolist() for each in kept] == [[n] for n in range(len(expected))]


def test_a_loop_over_pointers_gets_what_it_asks_for(data, reads):
    for number, pointers in enumerate(slowly(data.train.pointer_batches(4, seed=1))):
        if number % 3 == 2:
            np.random.default_rng(0).shuffle(pointers)
        for read in (data.gather, data.gather_targets, data.truth)[number % 2 :]:
            first, second = read(pointers), read(pointers)
            assert not np.shares_memory(first, second)
            np.testing.assert_equal([first, second], [read(np.array(pointers))] * 2)
            np.testing.assert_equal(read(pointers[::-1]), first[::-1])
    assert any(reads)


def test_a_random_transform_draws_in_the_trainers_order(folder, reads):
    data = open_windows(folder, transform=OWN["noisy"])

    def draws(loop):
        np.random.seed(0)
        return [(batch, np.random.random()) for batch in loop]

    order = map(np.array, data.train.pointer_batches(4, seed=1))
    expected = draws((data.gather(each), data.gather_targets(each)) for each in order)
    np.testing.assert_equal(draws(slowly(data.train.batches(4, seed=1))), expected)
    assert not any(reads)


def test_a_constant_that_the_trainer_changes_counts_from_the_next_batch(folder, reads):
    data = open_windows(folder, transform=OWN["doubled"])
    [(module, name)] = data._purity._constants
    expected = in_turn(data)
    for number, (inputs, _) in enumerate(slowly(data.train.batches(4, seed=1))):
        np.testing.assert_equal(inputs, expected[number][0] * (2 if number == 3 else 1))
        module[name][...] = 4 if number == 2 else 2
    assert any(reads)


def test_an_error_comes_with_its_own_batch_and_the_loop_can_go_on(data, monkeypatch):
    expected, read = in_turn(data), Windows._read_inputs
    bad = list(data.train.pointer_batches(4, seed=1))[2][0]

    def failing(windows, pointers):
        if bad in pointers:
            raise FirnlineError("A shard is missing.")
        return read(windows, pointers)

    monkeypatch.setattr(Windows, "_read_inputs", failing)
    loop = data.train.batches(4, seed=1)
    steps = slowly(loop)
    np.testing.assert_equal([next(steps), next(steps)], expected[:2])
    with pytest.raises(FirnlineError, match="missing"):
        next(steps)
    np.testing.assert_equal(list(loop), expected[3:])


def test_the_thread_keeps_to_the_trainers_errstate(folder, recwarn):
    with np.errstate(divide="ignore"):
        list(slowly(open_windows(folder, transform=OWN["inverse"]).train.batches(4)))
    assert not recwarn


def test_the_interpreter_switches_threads_sooner_only_during_a_loop(data, monkeypatch):
    usual, seen, read = sys.getswitchinterval(), [], Windows._read_inputs
    monkeypatch.setattr(
        Windows, "_read_inputs", lambda *given: seen.append(sys.getswitchinterval()) or read(*given)
    )
    list(zip(slowly(data.train.batches(4)), slowly(data.train.batches(4)), strict=True))
    assert min(seen) < usual / 10 and sys.getswitchinterval() == usual


def test_what_is_read_ahead_is_bounded(data, reads, monkeypatch):
    monkeypatch.setattr(read_ahead, "MOST_LOST", float("inf"))
    monkeypatch.setattr(read_ahead, "_GROUP_BYTES", 1)
    loop = slowly(data.train.batches(4))
    for _ in range(3):
        next(loop)
    del loop
    assert len(reads) <= 2 * 4 and not threads()
    reads.clear()
    monkeypatch.setattr(read_ahead, "MOST_BYTES", 100)
    list(slowly(data.train.batches(4)))
    assert not any(reads)


def test_a_quick_trainer_has_only_pages_read_ahead(data, reads, monkeypatch):
    touched = threading.Event()
    touch = Windows._touch
    monkeypatch.setattr(read_ahead, "WORTH_A_THREAD", 3600)
    monkeypatch.setattr(batches, "WORTH_TOUCHING", 0)
    monkeypatch.setattr(Windows, "_touch", lambda *given: (touch(*given), touched.set()))
    for _ in data.train.batches(4):
        assert touched.wait(60)
    assert not any(reads)


def test_a_loop_goes_on_in_both_halves_of_a_fork(data):
    expected, loop = in_turn(data), data.train.batches(4, seed=1)
    next(loop)
    assert threads()

    def finish():
        np.testing.assert_equal(list(slowly(loop)), expected[1:])

    child = multiprocessing.get_context("fork").Process(target=finish, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    finish()


def test_a_loop_that_was_pickled_goes_on_where_it_was(data):
    expected, loop = in_turn(data), data.train.batches(4, seed=1)
    next(loop)
    np.testing.assert_equal(list(pickle.loads(pickle.dumps(loop))), expected[1:])
    np.testing.assert_equal(list(loop), expected[1:])


def test_a_call_ends_the_thread_of_a_loop_that_it_still_holds(tmp_path):
    campaign = Campaign(tmp_path)
    quick.write_member(campaign, "a")
    trainer = """
import threading
from types import SimpleNamespace
held = []

def train(trial):
    held.append(trial.data.train.batches(2))
    next(held[-1])
    return {"threads": sum("read-ahead" in each.name for each in threading.enumerate())}
"""
    campaign.write("held.py", trainer)
    sweep = {"trainer": "held.py:train", "windows": "w"}
    windows = {"w": {"dataset": "d", "length": 2}}
    quick.finish(campaign, datasets={"d": quick.DATASET}, windows=windows, sweeps={"s": sweep})
    [lineage] = campaign.lineages("s")
    assert lineage["checkpoints"][0]["metrics"]["threads"] == 1
    assert not threads()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def f(v, channels): v[:, channels.index('pr')] *= 86400; return v", True),
        ("def f(v, low=0.0): return np.stack([np.clip(x, low, math.pi) for x in v])", True),
        ("def _g(v): return abs(v)\ndef f(v): return _g(v)", True),
        ("def f(v):\n from numpy import log1p\n return log1p(v)", True),
        ("def f(v): return [x + np.random.rand() for x in v]", False),
        ("def f(v):\n from numpy.random import rand\n return v + rand()", False),
        ("def f(v):\n import torch\n return v + torch.rand(1).item()", False),
        ("from numpy.random import rand\ndef f(v): return v + rand()", False),
        ("rng = np.random.default_rng(0)\ndef g(): return rng.normal()\nf = lambda v: g()", False),
        ("STRENGTH = 1\ndef f(v): return STRENGTH * v", True),
        ("MEAN = {'a': np.ones(3)}\ndef f(v): return v - MEAN['a']", True),
        ("TABLE = np.ones(2**20)\ndef f(v): return v - TABLE[0]", False),
        ("OWN = [np.random.default_rng(0)]\ndef f(v): return v + OWN[0].normal()", False),
        ("def f(v):\n global last\n last = v\n return v", False),
        ("g = np.frompyfunc(np.random.normal, 1, 1)\ndef f(v): return g(v)", False),
        ("import enum\nPR = enum.IntEnum('C', 'PR').PR\ndef f(v): return v * PR", False),
        ("def f(v, seen=[]): seen.append(1); return v * len(seen)", False),
        ("def f(v): f.last = v; return v", False),
        ("def f(v): return v * np.load('mask.npy')", False),
        ("def f(v): print(v); return v", False),
        ("f = (lambda state: lambda v: v * next(state))(iter(range(9)))", False),
        ("class C:\n def __call__(self, v): return v\nf = C()", False),
    ],
)
def test_which_transforms_may_run_ahead(source, expected):
    module = {}
    exec(f"import math\nimport numpy as np\n{source}", module)
    assert Purity(module["f"]).holds() == expected


def test_a_helper_that_the_trainer_replaces_ends_reading_ahead():
    module = {}
    exec("def augment(v): return v\ndef f(v): return augment(v)", module)
    purity = Purity(module["f"])
    assert purity.holds()
    module["augment"] = np.random.normal
    assert not purity.holds()


def test_a_thread_that_only_delays_the_trainer_gets_no_more_work(data, reads, monkeypatch):
    clock, take = [0.0], read_ahead.ReadAhead._take

    def late(loop, *arguments):
        if taken := take(loop, *arguments):
            clock[0] += 1
        return taken

    monkeypatch.setattr(read_ahead, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(read_ahead, "MOST_LOST", 2.5)
    monkeypatch.setattr(read_ahead.ReadAhead, "_take", late)
    expected = in_turn(data, 1)
    reads.clear()
    np.testing.assert_equal(list(slowly(data.train.batches(1, seed=1))), expected)
    assert True in reads
    assert reads[-20:] == [False] * 20
