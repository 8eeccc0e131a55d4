"""What goes into a bundle: labels, the model's origin and the self-test."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from kit import models
from toolchain.board.selftest import check_answers, distance
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.engine.files import files_in
from toolchain.errors import BuildError
from toolchain.records.artifact import Artifact, Software, TensorSpec
from toolchain.records.contract import Contract, Input
from toolchain.release.origin import public_address
from toolchain.release.workers.origin.labels import class_names, write_labels
from toolchain.release.workers.origin.stated import statements
from toolchain.release.workers.selftest_vectors import write_vectors
from toolchain.sources.locations import parse_location
from toolchain.sources.metadata import metadata_from


@pytest.mark.parametrize(
    "text",
    ["cat\ndog\n", "\ufeffcat\r\ndog", "1 dog\n0 cat\n", '["cat", "dog"]', '{"id2label": {"0": "cat", "1": "dog"}}'],
)
def test_labels_come_in_one_form(tmp_path, text):
    given = tmp_path / "given"
    written = tmp_path / "labels.txt"
    given.write_text(text)
    write_labels(written, class_names(given, None, None, 1, count=2))
    assert written.read_text() == "cat\ndog\n"
    write_labels(written, class_names(None, given, None, 1, count=3))
    assert written.read_text() == "unknown\ncat\ndog\n"


@pytest.mark.parametrize(
    ("text", "offset", "count", "expected"),
    [
        ("cat\ndog", -1, 2, ["cat", "dog"]),
        ("cat\ndog", -1, None, ["cat", "dog"]),
        ("1 cat\n2 dog", -1, None, ["cat", "dog"]),
        ("__background__\ncat\ndog", -1, None, ["cat", "dog"]),
        ("other\ncat\ndog", -1, 2, ["cat", "dog"]),
        ("other\ncat\ndog", 1, 3, ["other", "cat", "dog"]),
        ("cat\ndog", 1, 3, [None, "cat", "dog"]),
    ],
)
def test_an_offset_loses_no_name(tmp_path, text, offset, count, expected):
    (tmp_path / "classes").write_text(text)
    names = class_names(None, tmp_path / "classes", None, offset, count)
    assert [names.get(number) for number in range(max(names) + 1)] == expected


@pytest.mark.parametrize(
    ("text", "message"), [("\n", "names no class"), ('{"4000000000": "cat"}', "Number the classes")]
)
def test_bad_labels_are_refused(tmp_path, text, message):
    (tmp_path / "given").write_text(text)
    with pytest.raises(BuildError, match=message):
        write_labels(tmp_path / "labels.txt", class_names(tmp_path / "given", None, None, 0))


def test_what_a_source_states(tmp_path):
    (tmp_path / "config.json").write_text('{"pretrained_cfg": {"license": "mit"}}')
    stated = statements({"config.json": tmp_path / "config.json"}, metadata_from({"names": {"1": "dog"}}))
    assert (stated.licence, stated.labels) == ("mit", {1: "dog"})
    many = {number: f"é{number}" for number in range(3000)}
    for names, labels in ((repr(many), many), ("__import__('os')", {}), ("{", {}), ("3", {})):
        stated = statements({}, metadata_from({"names": names, "model_license": "Ours"}))
        assert (stated.licence, stated.labels) == ("Ours", labels)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("https://me:secret@example.org:8443/m.onnx?token=secret#inner", None),
        ("https://intranet.example.org/m.onnx", None),
        ("https://github.com/us/ours/m.onnx?token=secret", None),
        ("https://github.com/onnx/models/m.zip#inner", "https://github.com/onnx/models/m.zip"),
        ("keras://MobileNet?weights=/home/me/w.h5", "keras://MobileNet"),
        ("hf://timm/resnet18@main", "hf://timm/resnet18@main"),
        ("/home/me/m.onnx", None),
    ],
)
def test_a_bundle_gives_away_no_password_and_no_path(tmp_path, source, shown):
    assert public_address(parse_location(source, tmp_path)) == shown


def known_answers(folder, model, row):
    inputs = [Input("x", [1, len(row)], "float32", False)]
    Contract(inputs, []).write(folder / "contract.json")
    write_tensors(folder / "samples.bin", ["x"], 1, [{"x": np.array([row], np.float32)}])
    models.save(model, folder / "model.onnx")
    given, made = (
        [TensorSpec(each.name, [1, len(row)], "float32") for each in side] for side in (inputs, model.graph.output)
    )
    Artifact(
        file="model.onnx",
        runtime=Software("onnxruntime"),
        inputs=given,
        outputs=made,
        precision="float32",
        float_mac_share=1,
    ).save(folder)
    return write_vectors(folder / "known.npz", files_in(folder), "net", "synthetic")


def test_an_output_that_jumps_is_not_compared(tmp_path):
    nodes = [("Sqrt", "x", "steady"), ("Mul", "x huge", "angle"), ("Sin", "angle", "jumpy")]
    model = models.graph(nodes, {"x": [1, 64]}, {"steady": [1, 64], "jumpy": [1, 64]}, {"huge": 1e4})
    tolerances = known_answers(tmp_path, model, np.arange(64) ** 2).tolerances
    assert tolerances == {"steady": 0.1, "jumpy": None}
    assert np.isfinite(np.load(tmp_path / "known.npz")["output0_sample0"]).all()


def test_class_numbers_differ_by_count_and_not_by_size():
    assert distance([np.array([0, 0, 0, 20])], [np.array([0, 0, 0, 1])]) == 0.25
    assert distance([np.array([3.0, 4.0])], [np.array([6.0, 8.0])]) == 0.5


def test_a_model_that_cannot_take_invented_inputs_says_so(tmp_path):
    nodes = [("Cast", "x", "at", {"to": onnx.TensorProto.INT64}), ("Gather", "table at", "y")]
    model = models.graph(nodes, {"x": [1, 64]}, {"y": [1, 64]}, {"table": np.ones(10)})
    with pytest.raises(BuildError, match='Set self_test = "real"'):
        known_answers(tmp_path, model, [0, 9] * 32)


@pytest.mark.parametrize("swapped", [False, True])
def test_swapped_colours_are_noticed_within_a_wide_tolerance(tmp_path, swapped):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 3), np.uint8)

    def network(given):
        return (given @ [1.0, 0.7, 0.6]).astype(np.float32)

    np.savez(tmp_path / "known.npz", input0_sample0=pixels, output0_sample0=network(pixels))
    model = {
        "inputs": [
            {
                "name": "x",
                "shape": [1, 8, 8, 3],
                "dtype": "uint8",
                "layout": "NHWC",
                "image": {"color": "bgr"},
                "normalization": {"baked_in": True},
            }
        ],
        "outputs": [{"name": "y", "shape": [1, 8, 8], "dtype": "float32"}],
        "self_test": {"file": "known.npz", "samples": 1, "tolerances": {"y": 0.33}},
    }
    runtime = SimpleNamespace(run=lambda inputs: [1.03 * network(inputs[0][..., :: -1 if swapped else 1])])
    assert [verdict for verdict, _ in check_answers(tmp_path, runtime, model)] == ["ok", *["FAIL"] * swapped]
