"""A build with nothing to do, beside `dvc repro` on 20 trivial stages. Run it in a project, such as the example.

Usage: .venv/bin/python benchmarks/no_op.py [--dvc PROGRAM]
Name the program unless `dvc` is on PATH.
"""

import argparse
import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

from costs import DOIT, cost, medians


def dvc_project(dvc, folder):
    stages = {
        f"s{number}": {"cmd": f"cp {number} {number + 1}", "deps": [str(number)], "outs": [str(number + 1)]}
        for number in range(20)
    }
    (folder / "0").write_text("start")
    (folder / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    run = partial(cost, folder=folder, DVC_NO_ANALYTICS="1", DVC_SITE_CACHE_DIR=str(folder / ".site"))
    (folder / ".dvc").mkdir()
    (folder / ".dvc/config").write_text("[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n")
    return partial(run, [dvc, "repro"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dvc", default=shutil.which("dvc"), required=not shutil.which("dvc"))
    with tempfile.TemporaryDirectory() as folder:
        measures = partial(cost, DOIT, "."), dvc_project(parser.parse_args().dvc, Path(folder))
        medians(measures, 2)  # builds both
        ours, theirs = medians(measures, 9)
    print(f"doit build: {ours}\ndvc repro:  {theirs}\nRatio of CPU time: {ours.cpu / theirs.cpu:.2f}")


if __name__ == "__main__":
    main()
