"""Where the store and the environments live."""

import os
from pathlib import Path

import platformdirs


def store_folder() -> Path:
    return _place("EDGEKILN_CACHE", "store")


def environments_folder() -> Path:
    return _place("EDGEKILN_ENVS", "environments")


def _place(variable: str, name: str) -> Path:
    chosen = os.environ.get(variable)
    if chosen:
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path("edgekiln") / name
