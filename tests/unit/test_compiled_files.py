"""Our readers of Edge TPU files and DFPs, and the prediction, on files made here."""

import pytest

from kit import dfp, tflite
from kit.dfp import PORTS
from toolchain.errors import BuildError
from toolchain.targets.edgetpu.workers import compiled
from toolchain.targets.edgetpu.workers.forecast import forecast
from toolchain.targets.memryx import dfp as memryx
from toolchain.targets.tflite.workers.flatbuffer import parse_tflite, read_tflite
from toolchain.targets.tflite.workers.readability import faults


def test_a_dfp_of_version_5():
    found = memryx.parse_dfp(dfp.version_5(*PORTS))
    assert (found.chips, found.compiler, found.model_count) == (2, "0.10", 1)
    assert [(each.name, each.chip_shape) for each in found.inputs + found.outputs] == [
        ("in", [4, 5, 1, 3]),
        ("out", [1, 1, 1, 7]),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\7" + bytes(20), "its version is 7"),
        (b"", "cut short"),
        (b"\6" + bytes(7) + b"\2" + b"\2\1\0\0\0" * 5000, "too large"),
    ],
)
def test_what_is_no_dfp(tmp_path, content, message):
    (tmp_path / "x.DFP").write_bytes(content)
    with pytest.raises(BuildError, match=f"x.DFP .*{message}"):
        memryx.describe(tmp_path / "x.DFP")


def test_a_file_that_repeats_itself_is_refused_quickly(tmp_path):
    """Thousands of tensors that are one table, with one long name."""
    content = bytearray(tflite.pack({2: [{0: [{3: "n" * 20_000}, *([{}] * 5000)]}]}, b"TFL3"))
    start = content.index((5001).to_bytes(4, "little")) + 4
    first = int.from_bytes(content[start : start + 4], "little")
    for at in range(5001):
        content[start + 4 * at : start + 4 * at + 4] = (first - 4 * at).to_bytes(4, "little")
    (tmp_path / "x.tflite").write_bytes(content)
    with pytest.raises(BuildError, match="refers to itself too often"):
        compiled.describe(tmp_path / "x.tflite")


def test_the_prediction_names_the_first_blocker_and_what_it_strands():
    model = parse_tflite(tflite.chain("DEQUANTIZE", "CONV_2D", "ABS", "CONV_2D", "ADD", versions={"ADD": 4}))
    predicted = forecast(model)
    assert predicted.cpu_ops == ["DEQUANTIZE", "ABS", "CONV_2D", "ADD"]
    assert [each.op for each in predicted.blockers] == ["DEQUANTIZE", "ABS", "ADD"]
    assert (predicted.accelerated_mac_share, predicted.weights_fit) == (0.5, "yes")
    assert forecast(model, several_parts=True).accelerated_mac_share == 1
    assert forecast(parse_tflite(tflite.chain("CONV_2D", channels=3000))).weights_fit == "no"


@pytest.mark.parametrize(("name", "version"), [("CONV_2D", 6), ("TRANSPOSE_CONV", 4), ("EXP", 2), ("GELU", 1)])
def test_operators_that_the_compiler_cannot_read(name, version):
    model = parse_tflite(tflite.chain(name, versions={name: version}))
    assert list(faults(model)) == [f"{name} version {version} is newer than the compiler"]


def test_a_file_that_ends_within_a_name_is_damaged(tmp_path):
    content = tflite.pack({3: "the last bytes", 2: [{}]}, b"TFL3")
    (tmp_path / "x.tflite").write_bytes(content[: content.index(b"bytes")])
    with pytest.raises(BuildError, match="damaged"):
        read_tflite(tmp_path / "x.tflite")
