"""The executor under the name `firnline-lsf`, which users' profiles may hold."""

from snakemake_executor_plugin_firnline import Executor, ExecutorSettings, common_settings

__all__ = ["Executor", "ExecutorSettings", "common_settings"]
