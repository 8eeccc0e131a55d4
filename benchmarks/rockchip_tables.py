"""How close Rockchip's cost model, which sees only a graph, comes to the estimate from the compiler's own table.

Usage: .venv/bin/python benchmarks/rockchip_tables.py CORPUS [MODEL...]
Each model is compiled in float16, and in int8 by the toolkit's own quantizer. MobileNetV2 is held against
Rockchip's own times instead.
"""

import sys
import tempfile
import time
from pathlib import Path

from costs import REPOSITORY
from rockchip_rates import rockchips_times

sys.path.append(str(REPOSITORY / "tests"))
from kit.project import Project
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import with_shapes
from toolchain.quantize.workers.cost_model import cost_model_of
from toolchain.records.artifact import Artifact
from toolchain.records.files import MODEL
from toolchain.targets.rknn.chips import CHIPS

FILES = {
    "yolo11n": "yolo11n.onnx",
    "yolox-nano": "yolox_nano.onnx",
    "ultraface": "ultraface_rfb_320.onnx",
    # No rule was read from the tables of these two.
    "mobilefacenet": "mobilefacenet.onnx",
    "scrfd": "scrfd_500m_kps.onnx",
}
MOBILENET_V2 = "mobilenetv2-12"
PROJECT = """
datasets.cal = {{ source = "{corpus}/coco/calibration", limit = 4 }}
datasets.val = {{ source = "{corpus}/imagenet/validation", limit = 4 }}
[models.net]
source = "{corpus}/models/{file}"
task = "generic"
validation = "val"
targets = ["rknn"]
"""


def compare_with_table(project: Project, corpus: Path, name: str) -> None:
    cost_model = cost_model_of(CHIPS["rk3588"].pricing)
    start = PROJECT.format(corpus=corpus, file=FILES[name]) + 'calibration = "cal"\ninput.preset = "unit"\n'
    for precision, settings in (("float16", 'rknn.precision = "float16"'), ("int8", 'rknn.quantizer = "normal"')):
        project.write("models.toml", start + settings).doit("compile")
        artifact = Artifact.read(project.stored("compile:rknn:net:rk3588", Artifact.FILE))
        graph = with_shapes(read_model(project.stored("compile:rknn:net:rk3588", MODEL))).graph
        integer_nodes = {node.name for node in graph.node if precision == "int8"}
        started = time.process_time()
        layers = cost_model.layers(graph, integer_nodes)
        seconds = time.process_time() - started
        predicted = sum(layer.cost for layer in layers)
        print(
            f"{name}, {precision}: {artifact.estimated_ms:.2f} ms in {artifact.layers} layers by the table, "
            f"{predicted:.2f} in {len(layers)} by the graph, {predicted / artifact.estimated_ms - 1:+.1%}. "
            f"Priced in {1000 * seconds:.0f} ms"
        )


def compare_with_rockchip(project: Project, corpus: Path) -> None:
    chips = ["rk3588", "rk3576", "rk3566", "rk3562"]
    start = PROJECT.format(corpus=corpus, file="mobilenet_v2_1.0_224_quant.tflite")
    project.write("models.toml", f"{start}rknn.chips = {chips}").doit("compile")
    published = rockchips_times(corpus)
    for chip in chips:
        estimated = Artifact.read(project.stored(f"compile:rknn:net:{chip}", Artifact.FILE)).estimated_ms
        measured = published[chip][MOBILENET_V2]
        print(f"MobileNetV2 on the {chip}: {estimated:.2f} ms against {measured}, {estimated / measured - 1:+.1%}")


def main(corpus: Path, names: list[str]) -> None:
    for name in names or [*FILES, MOBILENET_V2]:
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder, "project"), Path(folder, "store"))
            if name == MOBILENET_V2:
                compare_with_rockchip(project, corpus)
            else:
                compare_with_table(project, corpus, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
