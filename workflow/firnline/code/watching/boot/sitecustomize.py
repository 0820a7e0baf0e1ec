"""Python imports this as it starts. It must parse in every version, even where it does nothing."""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_OLDEST = (3, 8)


def _start():  # type: () -> None
    import importlib.machinery
    import importlib.util

    # Under a name of its own, since `firnline` may not be importable in this environment.
    name = "_firnline_watching"
    spec = importlib.util.spec_from_file_location(name, os.path.dirname(_HERE) + "/__init__.py")
    assert spec
    sys.modules[name] = importlib.util.module_from_spec(spec)

    others = [entry for entry in sys.path if not entry.endswith("/watching/boot")]
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
    importlib.import_module(name + ".watch").join()


if __name__ == "sitecustomize" and sys.version_info >= _OLDEST:
    _start()
