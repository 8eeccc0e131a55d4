"""Graphs whose layout, precision or shapes import must settle, and the checks that hold it to its source."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from kit import models
from kit.awkward import IMAGE, suppressing
from kit.generator.sketch import Sketch
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.errors import BuildError
from toolchain.onnx_graph.index import Index, copy_of
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract, Input
from toolchain.records.files import ModelFiles
from toolchain.records.source import Hints
from toolchain.sources.requests import Import, Load
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.comparison import Comparison
from toolchain.sources.workers.converted import save_converted
from toolchain.sources.workers.importer import import_model
from toolchain.sources.workers.loading import load
from toolchain.sources.workers.probe import Probe
from toolchain.validate.requests import ProbeImport
from toolchain.validate.workers.probe import probe_import


def imported(out, model, cut=(), **shapes):
    files = {"m.onnx": models.save(model, out.parent / "m.onnx")}
    import_model(out, Import(model=files, main="m.onnx", shapes=Shapes(**shapes), cut=tuple(cut)))
    return json.loads((out / "signature.json").read_text())


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def branching(g, x, *inner):
    branches = {
        key: helper.make_graph(
            [helper.make_node(op, [x, *inner], [key])], key, [], [helper.make_tensor_value_info(key, 1, g.shape(x))]
        )
        for key, op in (("then_branch", "Conv" if inner else "Sigmoid"), ("else_branch", "Conv" if inner else "Tanh"))
    }
    return g.op("If", g.op("Greater", g.op("ReduceMax", x, keepdims=0), 0.0), **branches)


@pytest.mark.parametrize(
    ("shape", "last"), [((1, 24, 32, 4), True), ((1, 3, 8, 5), True), ((1, 8, 16, 3), False), ((1, 3, 8, 3), True)]
)
def test_the_layout_is_the_one_that_the_first_layer_reads(out, shape, last):
    g = Sketch(0, shape)
    x = g.op("Sub", "x", 0.5)
    signature = imported(out, g.model(g.conv(g.transpose(x, 0, 3, 1, 2) if last else x)))
    assert (signature["inputs"][0]["channels_last"], signature["inputs"][0]["source_shape"]) == (last, list(shape))
    assert signature["operators"] == {"Conv": 1}


def test_a_layout_that_nothing_tells_is_asked_for(out):
    g = Sketch(0, (1, 3, 8, 3))
    model = g.model(g.op("Relu", "x"))
    with pytest.raises(BuildError, match=r"(?s)'x' is 1 x 3 x 8 x 3.*Set layout"):
        imported(out, model)
    assert imported(out, model, layout="nhwc")["inputs"][0]["channels_last"]


def test_int8_weights_alone_make_a_float_model(out):
    g = Sketch(0, IMAGE)
    weights = g.op("DequantizeLinear", g.dice.integers(-127, 128, (4, 3, 3, 3), np.int8), 0.002, np.int8(0))
    signature = imported(out, g.model(g.op("Conv", "x", weights)))
    assert (signature["quantized"], signature["operators"]) == (False, {"Conv": 1})


def test_suppression_moves_to_the_host(out):
    signature = imported(out, suppressing(Sketch(0, IMAGE)))
    assert sorted(each["shape"] for each in signature["outputs"]) == [[1, 1, 16], [1, 16, 4]]
    assert operators(out / "tail.onnx") == ["NonMaxSuppression", "Gather", "Gather"]


def test_a_branch_moves_to_the_host_and_what_is_beside_it_does_not(out):
    g = Sketch(0, IMAGE)
    x = g.conv("x", 4)
    imported(out, g.model(branching(g, x), g.conv(x)))
    assert operators(out / "tail.onnx") == ["Greater", "If"]
    assert operators(out / "model.onnx").count("Conv") == 2


def test_the_layers_of_a_branch_stay_on_the_chip_and_the_host_chooses(out):
    g = Sketch(0, IMAGE)
    x = g.conv("x", 4)
    signature = imported(out, g.model(branching(g, x, g.op("Identity", g.gain(4, 4, 1, 1)))))
    assert signature["operators"].keys() == {"Conv", "ReduceMax"}
    assert operators(out / "tail.onnx") == ["Greater", "Where"]


@pytest.mark.parametrize("cut", ["Pad_0", "Conv_1", "Mul_2"])
def test_no_rewrite_reaches_across_a_cut(out, cut):
    g = Sketch(0, IMAGE)
    model = g.model(g.conv(g.op("Mul", g.conv(g.op("Pad", "x", [0, 0, 1, 1] * 2)), 2.0)))
    assert [each["name"] for each in imported(out, model, [cut])["outputs"]] == [f"{cut}:0"]


def test_a_cut_may_name_a_tensor_that_only_the_import_has(out):
    g = Sketch(0, IMAGE)
    model = g.model(g.conv(g.op("DepthToSpace", g.conv("x", 8), blocksize=2, mode="CRD")))
    imported(out, model)
    made = onnx.load(out / "model.onnx").graph.node[0].output[0]
    assert made not in Index(model.graph).producer
    assert [each["name"] for each in imported(out, model, [made])["outputs"]] == [made]
    with pytest.raises(BuildError, match="Did you mean 'Conv_0:0'"):
        imported(out, model, ["Conv_0:9"])


def test_rounding_in_probabilities_near_zero_is_no_error():
    faint = np.full((1, 50), 3e-6, np.float32)
    assert Probe({}, {"y": faint}).check({"y": faint + 6e-8}, 2e-3, {}) < 2e-3
    with pytest.raises(BuildError, match="'y' is off"):
        Probe({}, {"y": faint}).check({"y": 2 * faint}, 2e-3, {})


def test_real_samples_show_what_noise_cannot(out):
    g = Sketch(0, (1, 8))
    model = g.model(g.op("Relu", g.op("Sub", "x", 2.0)))  # all zeros, for noise from 0 to 1
    source = {"m.onnx": models.save(model, out.parent / "m.onnx")}
    Contract([Input("x", [1, 8], "float32", False)], []).write(out / "contract.json")
    write_tensors(out / "samples.bin", ["x"], 1, [{"x": 9 * g.feed["x"]}])

    def probe(candidate):
        files = ModelFiles(
            {"model.onnx": models.save(candidate, out / "model.onnx"), "contract.json": out / "contract.json"}
        )
        request = ProbeImport(model=source, main="m.onnx", shapes=Shapes(), imported=files, samples=out / "samples.bin")
        return probe_import(out, request)

    assert "on 1 samples" in probe(model)
    with pytest.raises(BuildError, match="does not compute what its source does"):
        probe(with_constant(model, "k0", 3.0))


def test_an_input_that_no_output_depends_on_needs_no_samples(out):
    model = models.graph([("Relu", "x", "y")], {"x": [1, 8], "idle": [1, 2]}, {"y": [1, 8]}, {})
    assert [each["name"] for each in imported(out, model)["inputs"]] == ["x"]
    Contract([Input("x", [1, 8], "float32", False)], []).write(out / "contract.json")
    write_tensors(out / "samples.bin", ["x"], 1, [{"x": np.ones((1, 8), np.float32)}])
    files = ModelFiles({name: out / name for name in ("model.onnx", "contract.json")})
    source = {"m.onnx": out.parent / "m.onnx"}
    request = ProbeImport(model=source, main="m.onnx", shapes=Shapes(), imported=files, samples=out / "samples.bin")
    assert "on 1 samples" in probe_import(out, request)


def test_what_a_converter_leaves_of_a_captured_tensor_is_no_input(out):
    converted = models.graph([("Relu", "argument0", "y")], {"argument0": [1, 8], "79:0": [8, 4]}, {"y": [1, 8]}, {})
    ones = np.ones((1, 8), np.float32)
    probe = Probe(inputs={"x": ones}, outputs={"y": ones})
    save_converted(out, converted, inputs=["argument0"], outputs=["y"], probe=probe, hints=Hints())
    assert Session(out / "model.onnx").inputs == ["x"]


def test_a_choice_among_ties_may_differ_and_what_it_chooses_from_may_not(out):
    g = Sketch(0, (1, 4))
    scores = g.op("Add", g.op("Mul", "x", 0.0), [1.0, 1.0, 0.5, 0.5])
    model = g.model(g.op("Cast", g.op("ArgMax", scores, axis=1), to=TensorProto.FLOAT))
    source = load(Load(model={"m.onnx": models.save(model, out / "m.onnx")}, main="m.onnx", shapes=Shapes()))
    tied, other = (with_constant(model, "k1", [1, second, 0.5, 0.5]) for second in (1.000001, 1.5))
    assert Session(tied)(g.feed) != Session(model)(g.feed)
    assert Comparison(source, tied, None, optimize=False).check(source.probe) < 1e-5
    with pytest.raises(BuildError, match=f"{scores!r} is off"):
        Comparison(source, other, None, optimize=False).check(source.probe)


def with_constant(model, name, values):
    changed = copy_of(model)
    Index(changed.graph).constants[name].CopyFrom(onnx.numpy_helper.from_array(np.array(values, np.float32), name))
    return changed
