"""Seeded small graphs through the real toolchains. Each must give the right values, or a refusal that names a node.

Usage: .venv/bin/python benchmarks/generated.py FIRST LAST [--targets onnx,rknn,edgetpu] [--keep FOLDER]
With --keep, the project stays: `doit validate:rknn:seed17` there builds one graph again.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from costs import DOIT, REPOSITORY

sys.path.insert(0, str(REPOSITORY / "tests"))
from kit.generator import trial


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--targets", default=",".join(trial.TARGETS))
    parser.add_argument("--chip", default="rk3588")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("-n", dest="cores", help="as doit's")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        trial.write_project(folder, range(options.first, options.last + 1), options.targets.split(","), options.chip)
        with (folder / "build.log").open("w") as log:
            cores = ["-n", options.cores] if options.cores else []
            subprocess.run([*DOIT, *cores, "validate"], cwd=folder, stdout=log, stderr=log, check=False)
        verdicts = list(trial.verdicts(folder))

    for each in verdicts:
        if each.outcome != trial.RIGHT:
            print(f"{each.target}, seed {each.seed}, {each.outcome}. {each.detail.splitlines()[0]}")
    for target in dict.fromkeys(each.target for each in verdicts):
        tally = Counter(each.outcome for each in verdicts if each.target == target)
        print(f"{target}: " + ", ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    return not all(each.is_sound for each in verdicts)


if __name__ == "__main__":
    sys.exit(main())
