"""The packages that only a shared cache or a cluster needs."""

import shlex
import sys

EXTRAS = {"s3": "s3fs", "http": "aiohttp", "cluster": "distributed"}


def install_extra(extra: str) -> str:
    """Says how to install a missing extra, by a command that works in a clone's .venv and without pip."""
    python = shlex.quote(sys.executable)
    return f"Install edgekiln's `{extra}` extra: {python} -m uv pip install --python {python} {EXTRAS[extra]}"
