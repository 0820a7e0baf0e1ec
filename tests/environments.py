"""A small Python environment with one package, `gadget`, that tests may upgrade."""

import shutil
import sysconfig
import venv
from pathlib import Path


def create_environment(folder):
    """It borrows all other packages from the environment of the tests."""
    venv.create(folder, symlinks=True)
    (site_packages(folder) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install(site_packages(folder), 1)
    script = folder / "bin/gadget"
    script.write_text(f"#!{folder}/bin/python\nimport gizmo\nprint('script', gizmo.VERSION)\n")
    script.chmod(0o755)
    return folder


def site_packages(environment):
    return Path(sysconfig.get_path("purelib", vars={"base": environment}))


def install(folder, version):
    """As pip does it: the old files go, and new ones come. Its module has another name."""
    for old in [*folder.glob("gadget-*"), *folder.glob("gizmo")]:
        shutil.rmtree(old)
    (folder / "gizmo").mkdir(parents=True)
    (folder / "gizmo/__init__.py").write_text(f"VERSION = {version}\n")
    (info := folder / f"gadget-{version}.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: gadget\nVersion: {version}.0\n")
    (info / "RECORD").write_text(f"gizmo/__init__.py,,\n{info.name}/METADATA,,\n")
