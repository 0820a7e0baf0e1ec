"""Keras and Hugging Face code under PBT, with no thought of Firnline.

One script of each runs as a command. Other habits run as functions, which import a package once.
"""

import pytest

from tests.train.calls.programs import HUGGING_FACE, PBT, WEIGHT_AS_LOSS
from tests.train.runs.in_process import finished, train

SWEEP = PBT | {"trainer": "t.py:train", "generations": 3}
SWEEP |= {"params": {"lr": {"loguniform": [1e-3, 1e-1]}}}

# The loss is the weight itself, so each step moves the weight by the rate.
KERAS = """
    import os, keras, numpy

    def build(rate):
        dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((1,)), dense])
        model.compile(keras.optimizers.SGD(rate), "mae")
        return model

    def train(trial):
        lr, callbacks, epochs = trial.params["lr"], [], 1
        RESUME
        before = []
        note = lambda *_: before.append(model.get_weights()[0].item())
        callbacks.append(keras.callbacks.LambdaCallback(on_epoch_begin=note))
        x, y = numpy.ones((1, 1)), numpy.full((1, 1), -9.0)
        model.fit(x, y, epochs=epochs, callbacks=callbacks, verbose=0)
        SAVE
        return {"loss": lr, "moved": before[0] - model.get_weights()[0].item()}
"""
WEIGHTS = (
    "model = build(lr); model.optimizer.build(model.trainable_variables); "
    "trial.source and model.load_weights('m.weights.h5')"
)
WHOLE = "model = keras.models.load_model('m.keras') if trial.source else build(RATE)"
HALVING = "keras.optimizers.schedules.ExponentialDecay(lr, 1, 0.5)"
HALVE = "model.optimizer.learning_rate = model.optimizer.learning_rate / 2; "
BACKUP = (
    "model, epochs = build(lr), trial.generation; "
    "callbacks.append(keras.callbacks.BackupAndRestore('m.backup'))"
)


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def assert_moved(lineage, factor):
    assert any(each["params_before"] != each["params_after"] for each in lineage["exploits"])
    for c in lineage["checkpoints"]:
        expected = c["params"]["lr"] * factor(c["generation"])
        assert c["metrics"]["moved"] == pytest.approx(expected, rel=1e-3)
        assert c["optimizers"][0]["groups"][0]["lr"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("resume", "save", "decay"),
    [
        (WEIGHTS, "model.save_weights('m.weights.h5')", 1),
        (WEIGHTS, HALVE + "model.save_weights('m.weights.h5')", 0.5),
        (WHOLE.replace("RATE", "lr"), HALVE + "model.save('m.keras')", 0.5),
        (WHOLE.replace("RATE", HALVING), "model.save('m.keras')", 0.5),
        (BACKUP, "", 1),
    ],
    ids=["weights", "weights, decayed", "model, decayed", "model, schedule", "backup"],
)
def test_keras_steps_with_the_recorded_rate(campaign, resume, save, decay):
    campaign.write("t.py", KERAS.replace("RESUME", resume).replace("SAVE", save))
    lineage = finished(campaign, **SWEEP, checkpoint="m.*")
    assert_moved(lineage, lambda generation: decay ** (generation - 1))


def test_a_keras_rate_that_cannot_be_traced_to_its_param_is_refused(campaign):
    text = KERAS.replace("RESUME", WHOLE.replace("RATE", "lr / 3"))
    campaign.write("t.py", text.replace("SAVE", "model.save('m.keras')"))
    status, log = train(campaign, **SWEEP, checkpoint="m.*")
    assert status == 1 and "accept: [other-setting]" in log


@pytest.mark.parametrize(("score", "status"), [("[-1]", 1), ("[0]", 0)])
def test_a_keras_score_must_be_that_of_the_restored_weights(campaign, score, status):
    stopping = "keras.callbacks.EarlyStopping('loss', mode='max', restore_best_weights=True)"
    text = KERAS.replace("RESUME", f"model, epochs = build(lr), 2; callbacks.append({stopping})")
    ending = f"model.save('m.keras'); return {{'loss': model.history.history['loss']{score}}}"
    campaign.write("t.py", text.replace("SAVE", ending))
    found, log = train(campaign, trainer="t.py:train", metric="loss", params={"lr": 0.5})
    assert (found, "accept: [unsaved-score]" in log) == (status, bool(status)), log


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("model.save('m.keras'); score = max(losses)", 1),
        ("model.save('m.keras'); score = losses[-1]", 0),
        ("build(lr).save('m.keras'); score = max(losses)", 0),
        ("model.set_weights(model.get_weights()); model.save('m.keras'); score = max(losses)", 0),
    ],
)
def test_an_earlier_keras_score_is_not_that_of_the_last_weights(campaign, ending, status):
    text = KERAS.replace("RESUME", "model, epochs = build(lr), 3").replace("-9.0", "-9.1")
    ending = f"losses = model.history.history['loss']; {ending}; return {{'loss': score}}"
    campaign.write("t.py", text.replace("SAVE", ending))
    found, log = train(campaign, trainer="t.py:train", metric="loss", params={"lr": 0.5})
    assert (found, "accept: [unsaved-score]" in log) == (status, bool(status)), log


HUGGING_FACE_FUNCTION = """
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class OneStep(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_save = control.should_training_stop = True

    def train(trial):
        model, lr = Model(), trial.params["lr"]
        args = TrainingArguments(
            "out", learning_rate=lr, max_steps=4, lr_scheduler_type="SCHEDULE", optim="sgd",
            max_grad_norm=0, use_cpu=True, report_to=[], disable_tqdm=True,
        )
        trainer = Trainer(model, args, train_dataset=[{"x": 1.0}] * 64, callbacks=[OneStep()])
        trainer.train(resume_from_checkpoint=bool(trial.source))
        return {"loss": lr, "moved": model.before - model.weight.item()}
"""


@pytest.mark.parametrize(("schedule", "fall"), [("constant", 0), ("linear", 0.25)])
def test_a_hugging_face_trainer_steps_with_the_recorded_rate(campaign, schedule, fall):
    campaign.write("t.py", WEIGHT_AS_LOSS + HUGGING_FACE_FUNCTION.replace("SCHEDULE", schedule))
    lineage = finished(campaign, **SWEEP, checkpoint="out/checkpoint-*")
    assert_moved(lineage, lambda generation: 1 - fall * (generation - 1))


KERAS_SCRIPT = """
    import argparse, os, keras, numpy

    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    args = parser.parse_args()
    if os.path.exists("model.keras"):
        model = keras.models.load_model("model.keras")
    else:
        dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((1,)), dense])
        model.compile(keras.optimizers.SGD(args.lr), "mae")
    before = model.get_weights()[0].item()
    data = numpy.ones((1, 1)), numpy.full((1, 1), -9.0)
    saver = keras.callbacks.ModelCheckpoint("model.keras")
    model.fit(*data, validation_data=data, callbacks=[saver, keras.callbacks.CSVLogger("log.csv")])
    print("moved", before - model.get_weights()[0].item())
"""
MOVED = {"moved": r"moved (\S+)"}
SCRIPTS = {
    KERAS_SCRIPT: {
        "command": "python fit.py --lr {lr}",
        "checkpoint": "model.keras",
        "metrics_from": MOVED | {"loss": {"file": "log.csv", "name": "val_loss"}},
    },
    HUGGING_FACE: {
        "command": "python fit.py --output_dir out --learning_rate {lr} --max_steps {end_step} "
        "--lr_scheduler_type constant --optim sgd --max_grad_norm 0 --use_cpu --report_to none",
        "resume_args": ["--resume_from_checkpoint", "{source_file}"],
        "checkpoint": "out/checkpoint-*",
        "steps_per_generation": 1,
        "metrics_from": MOVED | {"loss": r"weight (\S+)"},
    },
}


@pytest.mark.parametrize("script", SCRIPTS, ids=["keras", "hugging face"])
def test_a_script_steps_with_the_recorded_rate(campaign, script):
    campaign.write("fit.py", script)
    lineage = finished(campaign, **PBT, **SCRIPTS[script], params=SWEEP["params"])
    assert_moved(lineage, lambda _: 1)
