"""What the example downloads and stores, from empty caches. Run it on a machine whose network is otherwise idle.

Usage: .venv/bin/python benchmarks/first_run.py
It clones this repository and runs ./doit there, so edgekiln's own dependencies count too.
"""

import subprocess
import tempfile
from pathlib import Path

from costs import REPOSITORY, cost


def received():
    return sum(int(path.read_text()) for path in Path("/sys/class/net").glob("*/statistics/rx_bytes"))


def main():
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["git", "clone", "-q", REPOSITORY, f"{root}/clone"], check=True)
        caches = ("XDG_CACHE_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "HF_HOME", "EDGEKILN_CACHE", "EDGEKILN_ENVS")
        before = received()
        spent = cost(["./doit", "build"], f"{root}/clone", **{name: f"{root}/{name}" for name in caches})
        downloaded = received() - before
        stored = int(subprocess.check_output(["du", "-sB1", root]).split()[0])
    print(f"{spent}, {downloaded / 1e9:.2f} GB downloaded, {stored / 1e9:.2f} GB on disk")


if __name__ == "__main__":
    main()
