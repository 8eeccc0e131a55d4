"""What the rewrites for speed do to real models, by Rockchip's compiler and by Vela.

Usage: .venv/bin/python benchmarks/rewrites.py IMAGES FOLDER MODEL.onnx ... [--vela]
Each model takes one image of a fixed size, and has its head cut off already. FOLDER must be new, and is kept.
Rockchip's table is for the toolkit's own quantizer. Only speed is measured, so any few IMAGES serve.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import tomlkit
from costs import DOIT, REPOSITORY, cost

sys.path.extend([str(REPOSITORY), str(REPOSITORY / "tests")])
from kit.project import Project
from toolchain.onnx_graph.index import Index, shape_of
from toolchain.onnx_graph.rewrites.canonical import canonical
from toolchain.onnx_graph.speedups.checking import differs
from toolchain.onnx_graph.speedups.search import sped_up
from toolchain.onnx_graph.speedups.trial import Load
from toolchain.quantize.workers.cost_model import cost_model_of
from toolchain.quantize.workers.selection import int8_nodes
from toolchain.records.cost import WORK
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.rates.formula import price
from toolchain.targets.rknn.speed import RK3588_RATES
from toolchain.targets.rknn.workers.layers import read_layers

ROCKCHIP = CHIPS["rk3588"].pricing


class Model:
    def __init__(self, file, images, folder):
        self.name = file.stem
        self._images = images
        self._folder = folder
        source = onnx.load(file)
        (image,) = source.graph.input
        self._feed = {image.name: np.random.default_rng(0).random(shape_of(image), np.float32)}
        self.plain = canonical(source, self._feed)

    def rewritten(self, pricing):
        model = cost_model_of(pricing)
        result = sped_up(self.plain, lambda graph: model.layers(graph, int8_nodes(graph, Index(graph), set())))
        if differs(self.plain, result.model, self._feed):
            sys.exit(f"The rewrites changed the outputs of {self.name}.")
        return result.model

    def compiled(self, title, graph, **settings):
        """Builds this graph as it is, and gives the project."""
        project = Project(self._folder / self.name / title, self._folder / "store")
        onnx.save(graph, project / "net.onnx")
        model = {"source": "net.onnx", "calibration": "images", "validation": "images", "input": {"preset": "unit"}}
        datasets = {"images": {"source": str(self._images), "limit": 2}}
        project.write("models.toml", tomlkit.dumps({"datasets": datasets, "models": {"net": model | settings}}))
        cost([*DOIT, "-n", "1", "compile"], project.root, EDGEKILN_CACHE=str(project.store))
        return project


def on_rockchip(model, title, graph):
    project = model.compiled(title, graph, targets=["rknn"], rknn={"quantizer": "normal"})
    layers = read_layers((project / "artifacts/logs/compile/rknn/net/rk3588.log").read_text())
    return Load.total([price(layer, RK3588_RATES) for layer in layers])


def rockchip_row(model):
    started = time.process_time()
    faster = model.rewritten(ROCKCHIP)
    seconds = time.process_time() - started
    before = on_rockchip(model, "plain", model.plain)
    after = on_rockchip(model, "rewritten", faster)
    ratios = (after.cost / before.cost, after.cycles / before.cycles, after.read_bytes / before.read_bytes)
    return [f"{before.cost:.2f}", f"{after.cost:.2f}", *(f"{each:.2f}" for each in ratios), f"{seconds:.1f}"]


def vela_cycles(model, title, graph):
    project = model.compiled(title, graph, targets=["ethos-u"], quantize={"recover": False})
    artifact = json.loads(project.stored("compile:ethos-u:net:u55-128", "artifact.json").read_text())
    return artifact["estimates"]["cycles"]


def vela_row(model):
    plain = vela_cycles(model, "vela-plain", model.plain)
    cells = [f"{plain / 1e6:.2f}"]
    for pricing in (WORK, ROCKCHIP):
        faster = model.rewritten(pricing)
        try:
            cycles = plain if faster is model.plain else vela_cycles(model, f"vela-{pricing.name}", faster)
            cells.append(f"{cycles / plain:.2f}")
        except SystemExit as failure:  # which is how `cost` reports a failed build
            print(failure, file=sys.stderr)
            cells.append("fails")
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--vela", action="store_true")
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    if options.vela:
        row = vela_row
        headings = ["Model", "Million cycles", "With its own rewrites", "With Rockchip's"]
    else:
        row = rockchip_row
        headings = ["Model", "ms before", "ms after", "Time", "Cycles", "Traffic", "CPU s"]
    print_row(headings)
    print_row(["---"] * len(headings))
    for file in options.models:
        model = Model(file, options.images.resolve(), options.folder.resolve())
        print_row([model.name, *row(model)])


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
