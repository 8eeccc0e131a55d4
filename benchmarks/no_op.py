"""A build with nothing to do, beside doit's own start. Run it in a project that has been built.

Usage: .venv/bin/python benchmarks/no_op.py
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

DOIT = Path(sys.executable).with_name("doit")


def seconds(*arguments):
    started = time.monotonic()
    subprocess.run([DOIT, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def main():
    seconds("build")
    pairs = [(seconds("build"), seconds("--version")) for _ in range(9)]
    build, bare = map(statistics.median, zip(*pairs, strict=True))
    print(f"doit build: {build:.2f} s, which is {build / bare:.1f} times doit --version ({bare:.2f} s)")


if __name__ == "__main__":
    main()
