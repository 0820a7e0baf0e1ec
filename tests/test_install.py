"""`make install` takes its packages from where pip would."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "envs/install.py"


def write_wheel(folder):
    folder.mkdir(parents=True)
    files = {
        "lab_tools.py": "",
        "lab_tools-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: lab-tools\nVersion: 1\n",
        "lab_tools-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "lab_tools-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(folder / "lab_tools-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)


def test_uv_finds_the_wheels_that_only_pips_config_names(tmp_path):
    write_wheel(tmp_path / "wheels")
    (tmp_path / "other").mkdir()
    config = tmp_path / "pip.conf"
    links = f"\n  {tmp_path}/other\n  {tmp_path}/wheels"
    config.write_text(f"[global]\nno-index = yes\n[install]\nfind-links ={links}\n")
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
    variables |= {"PIP_CONFIG_FILE": str(config), "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
    command = [sys.executable, SCRIPT, "--target", tmp_path / "target", "lab-tools"]
    subprocess.run(command, env=variables, check=True)
    assert (tmp_path / "target/lab_tools.py").exists()
