"""Chromium and its driver: those on PATH, or Debian's, which `python -m tests.chromium` gets."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

from tests import debian

_PACKAGES = ("chromium", "chromium-driver", "fonts-dejavu-core")
_FONTS = """<fontconfig>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>"""


@dataclass(frozen=True)
class Chromium:
    browser: str
    driver: str
    environment: dict[str, str]


def find() -> Chromium:
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if browser and driver:
        return Chromium(browser, driver, dict(os.environ))
    root = debian.unpacked("chromium", _PACKAGES, lambda r: (r / "fonts.conf").write_text(_FONTS))
    libraries = sorted({str(file.parent) for file in root.glob("**/lib*.so*")})
    settings = {"LD_LIBRARY_PATH": ":".join(libraries), "FONTCONFIG_FILE": f"{root}/fonts.conf"}
    # Not usr/bin/chromium, a script that looks in the machine's own /usr/lib.
    programs = (f"{root}/usr/lib/chromium/chromium", f"{root}/usr/bin/chromedriver")
    return Chromium(*programs, os.environ | settings)


if __name__ == "__main__":
    try:
        found = find()
    except debian.Unavailable as reason:
        sys.exit(str(reason))
    for program in (found.browser, found.driver):
        subprocess.run([program, "--version"], env=found.environment, check=True)
