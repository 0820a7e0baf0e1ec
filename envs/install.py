"""`uv pip install`, from the sources that pip is set to use. uv reads none of its settings."""

import ast
import os
import subprocess
import sys
from pathlib import Path

UV_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}


def pip_settings() -> dict[str, str]:
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    written = dict(line.split("=", 1) for line in listed.splitlines())
    return {
        name.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")  # The last one counts.
        for name, value in written.items()
        if name.startswith(section)
    }


def main(arguments: list[str]) -> None:
    settings = pip_settings()
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"):
        settings.setdefault("cert", bundle)  # As pip does.
    for name, variable in UV_VARIABLES.items():
        if name in settings:
            separator = "," if name == "find-links" else " "
            os.environ.setdefault(variable, separator.join(settings[name].split()))
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        arguments = ["--no-index", *arguments]
    # As pip does, look in every index for a version, and not only in the first with that package.
    os.environ.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    os.environ.setdefault("UV_TLS_CA_STORE", "system,bundled")  # Both, as pip trusts.
    uv = Path(sys.executable).with_name("uv")
    os.execv(uv, ["uv", "pip", "install", "--quiet", "--python", sys.executable, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
