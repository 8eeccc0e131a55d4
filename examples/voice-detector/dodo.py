"""Builds the models.toml in this folder. `doit list` shows the tasks."""

from toolchain.tasks import DOIT_CONFIG, task_edgekiln

__all__ = ["DOIT_CONFIG", "task_edgekiln"]
