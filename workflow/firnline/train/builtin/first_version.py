"""What stands for version 1 of each built-in trainer in a key. These values must never change.

They are the fingerprints of the files that users' finished sweeps were keyed by.
"""

_RL = {
    "rl/__init__.py": "bd76d9fba09f4fb19c931b96894abbf6f679e202d20cd4708310301ae3432fc5",
    "rl/agent.py": "043a08ca8dc654060540c46881eb01e240feafd3a0990fda2a52839a23dce57b",
    "rl/algorithm.py": "d582d07e3ee1a6edacb0c625a6d350b2cbbae0a54166644142789fa7816ddfbb",
    "rl/checkpoint.py": "9c72e4273b98e4dec0c9f613e6329f3be1458b017dabd334e7f6d41c26041001",
    "rl/encoder.py": "35232f59bb3ceb49e6a758b3b9d474a69edf0f8b47ca7dfb4e6c388cb1f3694b",
    "rl/envs.py": "79baf4397342018ace8f8c525c23145e27f45be995fed4f4f172c4cdc043a240",
    "rl/episodes.py": "a7f5920459e9e93cfb96e62a6402b300e88110d3e22c1089e22d8028d39a0a87",
    "rl/generation.py": "a7533eb6646c112ca96760bb80b40eb447bd44a6174221d1eec6002c8143e029",
    "rl/module.py": "c85fd86c0502730cdf71891fea2ff79b68bcf63664b567b41767ce2134c36994",
    "rl/pointers.py": "e4350bac493064f25d2e3196ac2701aa806a1471007afffaa1c6775ae20caa9d",
    "rl/registry.py": "d0043db74a11f97d27adc89765b662352610e16fa6852da1339aa9aaa7980d22",
    "rl/session.py": "1f484f2b2a7844ec6b67e31833769967b21b05233eed4b7518a71080250a4e08",
    "rl/settings.py": "25ac40af5ee63962467ccc797a0764a196c8c698dfda3a5e61e25c4fa67b2fe7",
    "rl/wiring.py": "3ac80a9a49d296e65051ce86198b9bf0e423c821fad1349f57ff7a574f1da5a0",
}

FINGERPRINTS = {
    "forecast": {
        "trainers/forecast.py": "cab3bcb9d3a23c5b9175c0ca9430333c9106616f9627e3946ddaa495ceb67038",
    },
    "ppo": {
        **_RL,
        "trainers/ppo.py": "b4a894fb334a556d89ce0591f9fb8baed6259f1e7f49d9065a4fa0db32ccee8d",
    },
    "reservoir": {
        **_RL,
        "trainers/reservoir.py": "135846e81d1e2e33d4b95b6a9c0a37b52317957d34c942934c4da92e5b7cb64d",
        "rl/reservoir.py": "42e89a0c2af8883f82f794fc083c7bba7c1dd9718d167054c9f25f7ee0ac0699",
        "rl/baselines.py": "35653fc63673db51da0d3cc929f84eba29c8d3507be579f391ad90fb234973ad",
    },
}
