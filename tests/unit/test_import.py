"""Telling files apart, and importing ONNX in all its states."""

import json
import pickle

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto

from kit import models
from kit.generator.sketch import Sketch
from toolchain.errors import BuildError
from toolchain.onnx_graph.index import attribute, opset_of, with_shapes
from toolchain.onnx_graph.rewrites.strides import with_short_strides
from toolchain.onnx_graph.runtime import Session
from toolchain.records.scheme import PORTABLE
from toolchain.sources.formats import format_of
from toolchain.sources.requests import Identify, Import
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.identify import identify
from toolchain.sources.workers.importer import import_model
from toolchain.sources.workers.probe import Probe

WHOLE = models.classifier().SerializeToString()


def imported(out, model, outputs=(), cut=(), beside=(), **shapes):
    files = {"m.onnx": models.save(model, out.parent / "m.onnx"), **dict(beside)}
    import_model(
        out, Import(model=files, main="m.onnx", shapes=Shapes(**shapes), outputs=tuple(outputs), cut=tuple(cut))
    )
    return json.loads((out / "signature.json").read_text())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:1", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>Not Found", "is a web page"),
        (WHOLE[:-200], "is cut short"),
        (b"PK\x03\x04 and no more", "is cut short"),
        (pickle.dumps({"state_dict": {}}), "set trust = true"),
        (b"\x08\x01\x12\x02\x0a\x00", "one part of a SavedModel"),
        (b'\x02\0\0\0\0\0\0\0{"', "weights without a graph"),
        (b"just some words", "not a model"),
    ],
)
def test_wrong_files_are_named(out, content, message):
    (out.parent / "model.pt").write_bytes(content)
    with pytest.raises(BuildError, match=rf"(?s)model\.pt.*{message}"):
        identify(out, Identify(model={"model.pt": out.parent / "model.pt"}))


def test_content_counts_and_the_name_does_not(out):
    (out.parent / "model.tflite").write_bytes(WHOLE)
    assert identify(out, Identify(model={"model.tflite": out.parent / "model.tflite"})) == "onnx"


@given(st.binary(max_size=40) | st.integers(0, len(WHOLE) - 20).map(lambda length: WHOLE[:length]))
def test_no_fragment_passes_for_onnx(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("fragment") / "file"
    path.write_bytes(content)
    assert format_of(path) != "onnx"


def test_an_open_batch_becomes_one_and_an_open_size_is_asked_for(out):
    model = models.classifier(("batch", 3, "height", "width"))
    with pytest.raises(BuildError, match=r"(?s)\? x 3 x \? x \?.*Set size = "):
        imported(out, model)
    signature = imported(out, model, size=(32, 64))
    assert (signature["inputs"][0]["shape"], signature["outputs"][0]["shape"]) == ([1, 3, 32, 64], [1, 3])
    with pytest.raises(BuildError, match="fixed at 1 x 3 x 32 x 32"):
        imported(out, models.classifier(), size=(32, 64))


def test_nhwc_becomes_nchw_without_a_transpose(out):
    signature = imported(out, models.classifier((1, 32, 64, 3), channels_last=True))
    assert (signature["inputs"][0]["shape"], signature["inputs"][0]["source_shape"]) == ([1, 3, 32, 64], [1, 32, 64, 3])
    assert "Transpose" not in signature["operators"]


@pytest.mark.parametrize(("opset", "expected"), [(7, 13), (11, 13), (17, 17), (21, 19), (24, 19)])
def test_old_and_new_opsets(out, opset, expected):
    model = models.classifier(opset=opset)
    model.ir_version = onnx.IR_VERSION
    imported(out, model)
    result = onnx.load(out / "model.onnx")
    assert (opset_of(result), result.ir_version) == (expected, 9)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_is_lowered(out, approximate):
    model = models.graph([("Gelu", "x", "y", {"approximate": approximate})], {"x": [1, 9]}, {"y": [1, 9]}, opset=21)
    assert "Gelu" not in imported(out, model)["operators"]


def test_an_operator_that_cannot_be_lowered_is_named(out):
    model = models.graph([("RMSNormalization", "x s", "y")], {"x": [1, 4]}, {"y": [1, 4]}, {"s": np.ones(4)}, opset=23)
    with pytest.raises(BuildError, match=r"'y_node' \(RMSNormalization, opset 23\)"):
        imported(out, model)


def test_float16_and_byte_inputs_become_float32(out):
    assert imported(out, models.classifier(dtype=TensorProto.FLOAT16))["inputs"][0]["dtype"] == "float32"
    model = models.graph([("Cast", "x", "f", {"to": 1}), ("Relu", "f", "y")], {"x": [1, 3, 4, 4]}, {"y": [1, 3, 4, 4]})
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    signature = imported(out, model)
    assert (signature["inputs"][0]["dtype"], signature["preprocessing"]) == (
        "float32",
        {"scale": 1, "mean": 0, "std": 1},
    )


def test_outputs_are_checked_by_name_and_by_value(out):
    model = models.graph(
        [("Add", "a b", "sum"), ("Mul", "a b", "product")],
        {"a": [1, "n"], "b": [1, "n"]},
        {"sum": None, "product": None},
    )
    given = {"given": {"a": [1, 4], "b": [1, 4]}}
    assert [each["name"] for each in imported(out, model, ["product", "sum"], **given)["outputs"]] == ["product", "sum"]

    two = np.full((1, 4), 3, np.float32)
    probe = out.parent / "probe.npz"
    Probe({"a": two, "b": two}, {"product": two * two, "sum": two + two}).save(probe.parent)
    imported(out, model, beside={"probe.npz": probe}, **given)
    Probe({"a": two, "b": two}, {"sum": two * two, "product": two + two}).save(probe.parent)
    with pytest.raises(BuildError, match="does not compute what its source does"):
        imported(out, model, beside={"probe.npz": probe}, **given)


def test_head_and_tail_together_are_the_model(out):
    model = models.classifier()
    assert [each["name"] for each in imported(out, model, cut=["conv2_node", "relu1"])["outputs"]] == ["conv2", "relu1"]
    feed = {"image": np.random.default_rng(5).random((1, 3, 32, 32), np.float32)}
    joined = Session(out / "tail.onnx")(Session(out / "model.onnx")(feed))
    np.testing.assert_allclose(joined["logits"], Session(model)(feed)["logits"], rtol=1e-5)


@pytest.mark.parametrize(("cut", "message"), [("conv2", "also reads relu1"), ("poled", "Did you mean 'pooled'")])
def test_bad_cuts(out, cut, message):
    with pytest.raises(BuildError, match=message):
        imported(out, models.classifier(), cut=[cut])


def test_a_focus_stem_becomes_one_convolution(out):
    """As with every rewrite, the import itself proves that the outputs are equal."""
    numbers = {"0": [0], "1": [1], "2": [2], "3": [3], "end": [2**31]}
    nodes = [("Slice", f"x {row} end 2 2", f"rows{row}") for row in "01"]
    phases = ("00", "10", "01", "11")
    nodes += [("Slice", f"rows{row} {column} end 3 2", f"phase{row}{column}") for row, column in phases]
    nodes += [("Concat", " ".join(f"phase{phase}" for phase in phases), "joined", {"axis": 1})]
    nodes += [("Conv", "joined w", "y", {"pads": [1] * 4})]
    weights = {"w": np.random.default_rng(0).normal(size=(5, 12, 3, 3))}
    model = models.graph(nodes, {"x": [1, 3, 16, 24]}, {"y": [1, 5, 8, 12]}, numbers | weights)
    assert imported(out, model)["operators"] == {"Conv": 1}


def test_a_patch_embedding_gets_a_stride_that_npus_have(out):
    weights = {"w": np.random.default_rng(0).normal(size=(5, 3, 16, 16))}
    model = models.graph(
        [("Conv", "x w", "y", {"strides": [16, 16]})], {"x": [1, 3, 32, 48]}, {"y": [1, 5, 2, 3]}, weights
    )
    assert imported(out, model)["operators"] == {"Conv": 1}
    shortened = with_short_strides(with_shapes(onnx.load(out / "model.onnx")), PORTABLE.longest_stride)
    assert [node.op_type for node in shortened.graph.node] == ["SpaceToDepth", "Conv"]
    assert attribute(shortened.graph.node[1], "strides") == [4, 4]
    feed = {"x": np.random.default_rng(1).random((1, 3, 32, 48), np.float32)}
    np.testing.assert_allclose(Session(shortened)(feed)["y"], Session(model)(feed)["y"], atol=1e-3)


def test_long_inner_names_become_short_and_stay_distinct(out):
    a, b, y = (f"first;{'fused;' * 30}{end}" for end in "aby")
    imported(out, models.graph([("Relu", "x", a), ("Tanh", a, b), ("Add", f"{a} {b}", y)], {"x": [1, 2]}, {y: [1, 2]}))
    nodes = onnx.load(out / "model.onnx").graph.node
    assert [node.name for node in nodes] == ["first", "first_1", "first_2"]
    assert [node.output[0] for node in nodes] == ["first", "first_1", y]


def test_int8_layers_that_share_a_zero_point_can_be_run(out):
    weights = np.random.default_rng(0).integers(-127, 128, (2, 3, 3, 1, 1), np.int8)
    constants = {
        "a": weights[0],
        "b": weights[1],
        "s": [0.01] * 3,
        "z": np.zeros(3, np.int8),
        "t": 0.1,
        "u": np.int8(0),
    }
    nodes = [("QuantizeLinear", "image t u", "q0"), ("DequantizeLinear", "q0 t u", "x0")]
    for at, name in enumerate("ab"):
        nodes += [
            ("DequantizeLinear", f"{name} s z", f"w{at}", {"axis": 0}),
            ("Conv", f"x{at} w{at}", f"c{at}"),
            ("QuantizeLinear", f"c{at} t u", f"q{at + 1}"),
            ("DequantizeLinear", f"q{at + 1} t u", f"x{at + 1}"),
        ]
    imported(out, models.graph(nodes, {"image": [1, 3, 8, 8]}, {"x2": [1, 3, 8, 8]}, constants))
    assert Session(out / "model.onnx")({"image": np.ones((1, 3, 8, 8), np.float32)})["x2"].any()


def test_a_batch_norm_as_mxnet_writes_it_is_imported(tmp_path):
    g = Sketch(0, (1, 3, 8, 8), opset=8)
    y = g.op("BatchNormalization", "x", g.gain(3), g.bias(3), g.bias(3), g.gain(3))
    model = g.model(y)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("spatial", 0))
    (out := tmp_path / "out").mkdir()
    imported(out, model)
    np.testing.assert_allclose(Session(out / "model.onnx")(g.feed)[y], g.value(y), atol=1e-5)
