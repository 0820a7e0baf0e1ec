"""A split as a Ray dataset. Only pointers pass through the object store."""

from typing import Any

import numpy as np
import pyarrow
import ray

from firnline.core.errors import FirnlineError

# Fixed, so that a worker's share does not depend on the job's CPUs. Train deals out whole blocks.
_BLOCKS = 64


def pointer_dataset(pointers: np.ndarray) -> Any:
    if not ray.is_initialized():
        raise FirnlineError(
            "to_ray() needs a running Ray. In a sweep set `resources: {per_trial: {workers: 2}}`; "
            "in a script call it within `firnline.rl.local_ray(cpus)`."
        )
    blocks = np.array_split(pointers, min(_BLOCKS, len(pointers)))
    return ray.data.from_arrow([pyarrow.table({"pointer": block}) for block in blocks])
