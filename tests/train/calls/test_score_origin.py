"""A score is traced from the statement that reports it to the weights that it belongs to.

Test and validation scores tie here, as accuracies on small sets often do.
"""

import pytest

from tests.train.runs.in_process import finished, train

TRAINER = """
    import argparse, copy, json, logging, math, torch

    SCORES = iter([3, 1, 2, TEST])

    def evaluate(model=None):
        return next(SCORES) / 7

    def log(*words):
        print(*words)

    def show(model):
        score = evaluate(model)
        print(f"loss: {score:.3f}")

    def fit(trial=None):
        model, best, history = torch.nn.Linear(2, 2), 9.0, []
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(3):
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            loss = evaluate(model)
            history.append(loss)
            if loss < best:
                best, best_points, kept = loss, int(loss * 7), copy.deepcopy(model)
                ON_BEST
            EACH_EPOCH
        ENDING

    def train(trial):
        return {"loss": fit()}

    if __name__ == "__main__":
        fit()
"""
SAVE = "torch.save(model.state_dict(), 'model.pt')"
SAVES_LAST = {"TEST": "1", "ON_BEST": "pass", "EACH_EPOCH": SAVE}
SAVES_BEST = {"TEST": "4", "ON_BEST": SAVE, "EACH_EPOCH": "pass"}
TENSORS = {"next(SCORES) / 7": "torch.tensor(next(SCORES) / 7)"}
STATE = {"history = torch": "history, state = torch", "9.0, []": "9.0, [], argparse.Namespace()"}
STATE |= {"if loss < best:": "state.best = min(best, loss)\n    if loss < best:"}
PUT_BACK = "[p.data.copy_(q) for p, q in zip(model.parameters(), torch.load('model.pt').values())]"
SIZE = "sum(each.numel() for each in model.parameters())"
ONE_OBJECT = "state.test = evaluate(model)\nstate.root = math.sqrt(state.best)\n"
EXPORT = "open('net.onnx', 'wb').write(bytes(1000))"
EARLIER, LATER = "from before its last steps", "from the later weights"


def written(habits, ending):
    text = TRAINER
    for mark, lines in (habits | {"ENDING": ending}).items():
        text = text.replace(mark, lines.replace("\n", "\n        "))
    return text


def refusal(campaign, habits, ending, **sweep):
    campaign.write("t.py", written(habits, ending))
    status, log = train(campaign, metric="loss", **sweep)
    found = next((each for each in (EARLIER, LATER) if each in log), None)
    assert status == bool(found) == ("accept: [unsaved-score]" in log), log
    return found


@pytest.mark.parametrize(
    ("habits", "ending", "expected"),
    [
        (SAVES_LAST, "return {'loss': round(best, 3)}", EARLIER),
        (SAVES_LAST | TENSORS, "return {'loss': best.item()}", EARLIER),
        (SAVES_LAST, "found = {'loss': 100 * best, 'train': 0.5}\nreturn found", EARLIER),
        (SAVES_LAST | STATE, "return {'loss': round(state.best, 3)}", EARLIER),
        (SAVES_LAST, "return {'loss': evaluate(model), 'best': best}", None),
        (SAVES_LAST, "return dict(loss=evaluate(), best=best)", None),
        (SAVES_LAST, "test = evaluate()\nreturn dict(loss=test, best=best)", None),
        (SAVES_BEST, "return {'loss': evaluate(model), 'best': best}", LATER),
        (SAVES_BEST, "test = evaluate(model)\nreturn {'loss': math.sqrt(test)}", LATER),
        (SAVES_BEST, "return {'loss': math.sqrt(best), 'last': evaluate(model)}", None),
        (SAVES_BEST, "return dict(loss=best_points / 5, last=evaluate(model))", None),
        (
            SAVES_BEST,
            "evaluate(model)\nroot = math.sqrt(min(history))\nreturn {'loss': root}",
            None,
        ),
        (SAVES_BEST, "return {'loss': evaluate(kept)}", None),
        (SAVES_BEST, "return {'loss': evaluate([model, torch.load('model.pt')])}", None),
        (SAVES_LAST, "return {'loss': round(min(history), 3)}", EARLIER),
        (SAVES_LAST, "return {'loss': round(sum(history) / 6, 3)}", None),
        (SAVES_BEST, "return {'loss': evaluate(model) / len(log.__name__)}", LATER),
        (SAVES_BEST | STATE, ONE_OBJECT + "return {'loss': state.root}", None),
        (SAVES_BEST, f"return dict(loss=evaluate(), size={SIZE})", None),
        (SAVES_BEST, f"{EXPORT}\nreturn {{'loss': evaluate(model)}}", None),
        (SAVES_BEST, "open('done', 'w').close()\nreturn {'loss': evaluate(model)}", LATER),
        (SAVES_BEST, "loss = evaluate(kept)\nreturn {'loss': loss}", None),
        (SAVES_BEST, "model = kept\nreturn {'loss': evaluate(model)}", None),
        (SAVES_BEST, f"{PUT_BACK}\nreturn {{'loss': evaluate(model)}}", None),
        (SAVES_BEST, f"test = evaluate(model)\n{SAVE}\nreturn {{'loss': test}}", None),
        (
            SAVES_BEST,
            "model.load_state_dict(kept.state_dict())\nreturn {'loss': evaluate(model)}",
            None,
        ),
    ],
)
def test_a_returned_score_is_traced(campaign, habits, ending, expected):
    assert refusal(campaign, habits, ending, trainer="t.py:fit") == expected


@pytest.mark.parametrize("weights", ["[*model.parameters()]", "model.weight"])
def test_weights_that_are_read_back_need_not_be_in_a_dict(campaign, weights):
    habits = SAVES_BEST | {"ON_BEST": f"torch.save({weights}, 'model.pt')"}
    ending = "return {'loss': evaluate([model, torch.load('model.pt')])}"
    assert refusal(campaign, habits, ending, trainer="t.py:fit") is None


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("test = evaluate(model)\nreturn test", LATER), ("test = evaluate(kept)\nreturn test", None)],
)
def test_a_score_is_traced_into_the_function_that_trained(campaign, ending, expected):
    assert refusal(campaign, SAVES_BEST, ending, trainer="t.py:train") == expected


RUNNING_BEST = {"EACH_EPOCH": f"print('last', loss, 'loss:', best)\n    {SAVE}"}
LOGGING = "logging.basicConfig(level='INFO'); logger = logging.getLogger()\n"
DUMP = "with open('out.json', 'w') as file:\n    json.dump(RESULTS, file)"
RELOADS = DUMP.replace("json.dump", "model.load_state_dict(kept.state_dict())\n    json.dump")


@pytest.mark.parametrize(
    ("habits", "ending", "expected"),
    [
        (SAVES_LAST, "print(f'loss: {best:.3f}')", EARLIER),
        (SAVES_LAST | RUNNING_BEST, "pass", EARLIER),
        (SAVES_LAST | {"EACH_EPOCH": "pass"}, f"log(f'loss: {{min(history)}}')\n{SAVE}", EARLIER),
        (SAVES_LAST | TENSORS, LOGGING + "logger.info('loss: %.2f', 100 * best)", EARLIER),
        (SAVES_LAST, DUMP.replace("RESULTS", "{'loss': best, 'test': evaluate()}"), EARLIER),
        (SAVES_LAST, "print(f'loss: {evaluate():.3f} best {best:.3f}')", None),
        (SAVES_LAST, "print('loss:', best)\nshow(model)", None),
        (SAVES_LAST, DUMP.replace("RESULTS", "{'loss': evaluate(), 'best': best}"), None),
        (SAVES_BEST, "show(model)", LATER),
        (SAVES_BEST, RELOADS.replace("RESULTS", "{'loss': evaluate(model)}"), None),
        (SAVES_BEST, "print('loss:', loss, 'best', best)", LATER),
        (SAVES_BEST, "out = {'loss': evaluate(model)}\n" + DUMP.replace("RESULTS", "out"), LATER),
        (SAVES_BEST, "print('last', evaluate(model), 'loss:', math.sqrt(best))", None),
        (SAVES_BEST | {"EACH_EPOCH": "print('loss:', loss)"}, "show(kept)", None),
    ],
)
def test_a_programs_score_is_traced(campaign, habits, ending, expected):
    source = {"file": "out.json"} if "json" in ending else r"loss: (\S+)"
    sweep = {"command": "python t.py", "metrics_from": {"loss": source}}
    assert refusal(campaign, habits, ending, **sweep) == expected


def test_a_later_programs_score_replaces_a_best_one_that_it_equals(campaign):
    campaign.write("job.sh", "python t.py\npython -c 'print(\"loss:\", 1 / 7)'")
    sweep = {"command": "bash job.sh", "metrics_from": {"loss": r"loss: (\S+)"}}
    assert refusal(campaign, SAVES_LAST, "print('loss:', best)", **sweep) is None


FOLDS = """
    import torch

    def train(trial=None):
        total = 0
        for fold in (1, 2):
            model, best = torch.nn.Linear(2, 2), 9.0
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for points in (3, 1, 2):
                optimizer.step()
                if (loss := fold * points / 7) < best:
                    best = loss
                    torch.save(model.state_dict(), f"fold{fold}.pt")
            total += best
            print("loss:", best)
        return {"loss": total}

    if __name__ == "__main__":
        train()
"""


@pytest.mark.parametrize(
    "sweep",
    [{"trainer": "t.py:train"}, {"command": "python t.py", "metrics_from": {"loss": "loss: (.+)"}}],
)
def test_folds_that_each_save_their_best_are_not_refused(campaign, sweep):
    campaign.write("t.py", FOLDS)
    finished(campaign, metric="loss", **sweep)
