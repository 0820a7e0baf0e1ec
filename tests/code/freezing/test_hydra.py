"""A Hydra app runs with nothing listed."""

import pytest

from tests.train.runs.in_process import finished

APP = """
    import hydra

    @hydra.main(version_base=None, config_path=PATH, config_name="main")
    def main(cfg):
        print("v", hydra.utils.instantiate(cfg.model).width)

    main()
"""
SWEEP = {"command": "python app.py model={model}", "metrics_from": {"v": r"v (\d+)"}}


def write_app(campaign, folder, path=None):
    campaign.write("app.py", APP.replace("PATH", path or repr(folder)))
    campaign.write(f"{folder}/main.yaml", "defaults: [{model: small}]")
    for size, width in (("small", 8), ("large", 64)):
        campaign.write(f"{folder}/model/{size}.yaml", f"_target_: nets.{size}.Net\nwidth: {width}")
        campaign.write(f"nets/{size}.py", "from types import SimpleNamespace as Net")
    for left_over in ("outputs/2030-01-01/12-00-00/.hydra/config.yaml", "notes/model.yaml"):
        campaign.write(left_over, "from: a run by hand")


def frozen(campaign):
    campaign.configure(sweeps={"s": SWEEP | {"params": {"model": "large"}}})
    return set(campaign.plan().planned[0].plan.code.fingerprints)


def test_it_runs_an_option_that_a_param_chooses(campaign):
    write_app(campaign, "conf")
    lineage = finished(campaign, **SWEEP, params={"model": "large"})
    assert (lineage["checkpoints"][0]["metrics"], lineage["warnings"]) == ({"v": 64}, [])


@pytest.mark.parametrize(
    ("folder", "path"),
    [("conf", None), (".", None), ("config", None), ("configs", 'str(ROOT / "configs")')],
)
def test_its_settings_and_targets_are_frozen_and_nothing_else(campaign, folder, path):
    write_app(campaign, folder, path)
    settings = (f"{folder}/{name}.yaml" for name in ("main", "model/small", "model/large"))
    code = {"app.py", "nets/small.py", "nets/large.py"}
    assert frozen(campaign) == code | {name.removeprefix("./") for name in settings}


def test_another_programs_conf_folder_is_left_alone(campaign):
    write_app(campaign, "conf")
    campaign.write("app.py", "# Needs no hydra.\ndef main(path): pass\nmain('conf')")
    assert frozen(campaign) == {"app.py"}
