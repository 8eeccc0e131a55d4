"""Puts the ONNX models themselves into the DFP, for the stand-in SDK to run.

With `unsupported`, it fails on that operator unless cropping leaves it to the host. With `old`, it is SDK 1.0.
"""

import argparse
import json
import sys
from pathlib import Path

import onnx
from onnx.utils import Extractor

from kit import dfp
from kit.standins.script import BEHAVIOUR, misbehave, record

OLD = BEHAVIOUR.get("old", False)


def arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", action="version", version=BEHAVIOUR.get("version", "1.0.0" if OLD else "2.1.0"))
    parser.add_argument("-m", nargs="+", type=Path)
    parser.add_argument("-c", type=int, default=4)
    parser.add_argument("--effort", choices=("lazy", "normal", "hard"))
    parser.add_argument("--graph_extensions" if OLD else "--extensions", nargs="+")
    for flag in ("--dfp_fname", "--inputs", "--outputs", *(() if OLD else ("--weight_bits_table",))):
        parser.add_argument(flag)
    for flag in ("-v", "--autocrop", *(() if OLD else ("--sim_dfp", "--exp_auto_dp"))):
        parser.add_argument(flag, action="store_true")
    return parser.parse_args()


def log(level, message):
    with Path("memryx.neural_compiler.log").open("a") as file:
        print(f"[09/28/2025 05:26:13 AM][memryx.neural_compiler][{level}] {message}", file=file)


def crop(given, position, source):
    model = onnx.shape_inference.infer_shapes(onnx.load(source))
    nodes = model.graph.node
    extract = Extractor(model).extract_model
    inputs, outputs = ([each.name for each in side] for side in (model.graph.input, model.graph.output))
    starts, ends = (
        [node.output[0] for node in nodes if node.name in (cuts or "|" * position).split("|")[position].split(",")]
        for cuts in (given.inputs, given.outputs)
    )
    if refused := next((node for node in nodes if node.op_type == BEHAVIOUR.get("unsupported")), None):
        if not (given.autocrop or ends):
            error = (
                f"memryx.errors.OperatorError: {refused.op_type} ('{refused.name}') with config: {{'a': 1,\n 'b': 2}}"
            )
            log("ERROR", f"Traceback (most recent call last):\n{error} is not supported")
            sys.exit(1)
        ends = ends or [refused.input[0]]
    stem = (
        f"model_{position}_{model.graph.name}"
        if OLD
        else f"model_{position}_{source.stem}"
        if len(given.m) > 1
        else source.stem
    )
    if starts:
        onnx.save(extract(inputs, starts), f"{stem}_pre.onnx")
    if ends:
        onnx.save(extract(ends, outputs), f"{stem}_post.onnx")
    onnx.save(cropped := extract(starts or inputs, ends or outputs), f"{stem}.onnx" if OLD else f"{stem}_crop.onnx")
    return cropped


def ports(position, values):
    for value in values:
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        yield position, value.name, shape, [*shape[2:], 1, shape[1]] if len(shape) == 4 else [1, 1, 1, shape[-1]]


def main():
    given = arguments()
    bits = getattr(given, "weight_bits_table", None)
    leftovers = [path.name for path in Path().iterdir() if path.is_file()]
    interfaces = [line.partition(":")[0].strip() for line in Path("/proc/net/dev").read_text().splitlines()[2:]]
    record(
        {
            "words": sys.argv[1:],
            "bits": bits and json.loads(Path(bits).read_text()),
            "found": leftovers,
            "interfaces": interfaces,
        }
    )
    misbehave(given.dfp_fname)
    models = [crop(given, *each) for each in enumerate(given.m)]
    # Ports are not in the order of the models.
    inputs, outputs = (
        [port for at, model in reversed(list(enumerate(models))) for port in ports(at, getattr(model.graph, side))]
        for side in ("input", "output")
    )
    program = b"MODELS:" + json.dumps([model.SerializeToString().hex() for model in models]).encode()
    traits = {"chips": given.c or 1, "sub_version": int(not OLD), "simulator": getattr(given, "sim_dfp", False)}
    Path(given.dfp_fname).write_bytes(dfp.version_6(inputs, outputs, program, **traits))
    log("INFO", "Sweep index 0 produced best mapping with estimated fps = 1773.5")
    log("INFO", "Compilation successful")
    log("ERROR", "HTTPConnectionPool(host='example.invalid', port=1): Max retries exceeded with url: /upload")


main()
