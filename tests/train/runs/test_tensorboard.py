import subprocess
import sys

SCRIPT = """
import sys
from firnline.train.runs.tensorboard import _import_tensorboardx
_import_tensorboardx()
print("tensorboardX" in sys.modules, "torch" in sys.modules)
"""


def test_writing_metrics_does_not_import_torch():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "True False\n"
