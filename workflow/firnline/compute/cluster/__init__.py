"""The CPUs, GPUs and hosts of one job, and the Ray that runs on them."""
