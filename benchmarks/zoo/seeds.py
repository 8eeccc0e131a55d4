"""What hard models lose with every layer in int8, in LiteRT, at the worst of several seeds.

Usage: .venv/bin/python benchmarks/zoo/seeds.py CORPUS FOLDER [--models NAME ...] [--seeds 0 1 2]
A seed chooses the calibration images that are held apart, and seeds learning. Scores are out of 100.
The projects and their stores are kept in FOLDER, which may be that of run.py. A later run builds only what is missing.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from builds import FAILS, Build, check_models, print_table, read_zoo, score

HARD = ("mobilenetv3-small", "efficientnet-b0", "yolox-nano")


def result_of(zoo, name, folder, seed):
    build = Build(zoo, name, folder, f"litert-seed-{seed}", targets=["litert"], quantize={"seed": seed})
    return build.result("litert", "validate")


def row(name, results):
    scored = [result for result in results if result.get("value") is not None]
    first = scored[0] if scored else {}
    worst = f"{100 * max(each['reference'] - each['value'] for each in scored):z.1f}" if scored == results else FAILS
    return [name, first.get("metric", ""), score(first, "reference"), *map(score, results), worst]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=HARD)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="the builds that run at a time")
    options = parser.parse_args()
    folder = options.folder.resolve()
    zoo = read_zoo(options.corpus, folder)
    check_models(parser, options.models, zoo)

    with ThreadPoolExecutor(options.jobs) as pool:
        running = {
            name: [pool.submit(result_of, zoo, name, folder, seed) for seed in options.seeds] for name in options.models
        }
    headings = ["Model", "Metric", "Float", *(f"Seed {seed}" for seed in options.seeds), "Loses at worst"]
    print_table(headings, [row(name, [each.result() for each in builds]) for name, builds in running.items()])


if __name__ == "__main__":
    main()
