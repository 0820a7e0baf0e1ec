"""A built-in trainer is keyed by a version, so that its code can be moved and tidied."""

from firnline.train.builtin.first_version import FINGERPRINTS

# Raise one when the same trial would give another result. Its golden test fails until you do.
VERSIONS = {"forecast": 1, "ppo": 1, "reservoir": 1}


def in_key(trainer: str) -> dict[str, str]:
    if VERSIONS[trainer] == 1:
        return {f"firnline/{name}": value for name, value in FINGERPRINTS[trainer].items()}
    return {f"firnline/trainers/{trainer}.py": f"version {VERSIONS[trainer]}"}
