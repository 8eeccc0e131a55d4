"""Getting round the toolkit's failures: the parts that need no toolkit."""

import os
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit import models
from toolchain.onnx_graph.activations import activations
from toolchain.onnx_graph.index import Index, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.qdq import write_qdq
from toolchain.quantize.workers.unpacking import unpack, unrounded
from toolchain.targets.rknn.workers.layers import read_table
from toolchain.targets.rknn.workers.matching import TensorMatcher, named_after
from toolchain.targets.rknn.workers.output import attempt, blamed_rule, table_as_printed
from toolchain.targets.rknn.workers.weights import Ends, lossless_ends
from toolchain.targets.workers.isolation import AttemptError
from toolchain.targets.workers.surgery import first_breaking, split_off

FLOATS = with_shapes(models.classifier())
NODES = [node.name for node in FLOATS.graph.node]
SAMPLE = {"image": np.random.default_rng(0).random((1, 3, 32, 32), np.float32)}


def int8(float_nodes=()):
    (values,) = activations(FLOATS, list(Index(FLOATS.graph).producer), [SAMPLE])
    ranges = {name: (float(each.min()), float(each.max())) for name, each in values.items()}
    return write_qdq(FLOATS, Encodings.plain(FLOATS.graph, ranges, float_nodes=float_nodes))


def test_a_range_still_clips_once_it_no_longer_rounds():
    ranges = dict.fromkeys(("image", *Index(FLOATS.graph).producer), (0.0, 0.25))
    floats = unpack(unrounded(write_qdq(FLOATS, Encodings.plain(FLOATS.graph, ranges)))).floats
    assert Session(floats)(SAMPLE)["logits"].max() == pytest.approx(0.25)


@pytest.mark.parametrize("culprit", [name for name in NODES if "relu" not in name])
@pytest.mark.parametrize("model", [FLOATS, int8()], ids=["float", "qdq"])
def test_bisection_finds_any_node_and_the_parts_compute_the_whole(model, culprit):
    def works(head):
        Session(head)(SAMPLE)
        return culprit not in {node.name for node in head.graph.node}

    assert first_breaking(model, works, {"conv1", "sum"}).name == culprit
    split = split_off(model, None, {culprit})
    if culprit == NODES[0]:
        assert split is None
    else:
        assert works(split.head) and 0 < split.share < 1
        split_samples = Session(split.tail, optimize=False)(Session(split.head, optimize=False)(SAMPLE))
        np.testing.assert_array_equal(split_samples["logits"], Session(model, optimize=False)(SAMPLE)["logits"])


def test_tensors_are_found_again_by_their_values_and_not_their_names():
    (values,) = activations(FLOATS, ["conv2", "flat"], [SAMPLE])
    found = TensorMatcher(FLOATS, [SAMPLE])
    assert found.find("relu1", (values["conv2"].min(), values["conv2"].max())) == "conv2"
    assert found.find("flat_rs", (values["flat"].min(), values["flat"].max())) == "pooled"
    assert found.find("conv2", (-77, 77)) is None
    assert [named_after(each, ["c1", "c1_2"]) for each in ("c1_2conv", "c1_2#1", "c10")] == ["c1", "c1_2", None]


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "it crashed after saying: no float16 here"),
        (lambda: os._exit(3), "it crashed after saying: no float16 here"),
        (lambda: (_ for _ in ()).throw(AttemptError()), "no float16 here"),
        (lambda: [][0], "IndexError: list index out of range"),
    ],
)
def test_an_attempt_ends_alone_and_says_why(out, ending, reason):
    def work():
        os.write(1, b"You can add disable_rules=['fuse_x'] in rknn.config\nE RKNN: [01:02:03.4] no float16 here\n")
        os.write(2, b"E RKNN: [01:02:03.5] Unkown op target: 0\nD RKNN: [01:02:03.6] debris\n")
        ending()

    with pytest.raises(AttemptError) as raised:
        attempt(work)
    assert (str(raised.value), blamed_rule(raised.value)) == (reason, "fuse_x")
    assert attempt(lambda: 7) == 7


@pytest.mark.parametrize("change", ["none", "renamed", "scaled", "transposed"])
@given(seed=st.integers(0, 1000))
def test_the_toolkit_is_given_ranges_that_keep_any_integers(change, seed):
    random = np.random.default_rng(seed)
    peaks = random.integers(1, 129, (6, 1))
    integers = random.integers(-peaks, peaks, (6, 50))
    scales = random.uniform(1e-4, 1, 6).astype(np.float32)
    values = (integers * scales[:, None]).astype(np.float32)
    if change == "scaled":
        values *= random.uniform(0.1, 3, (6, 1)).astype(np.float32)
    ours = None if change == "renamed" else Ends(-128.0 * scales, 127.0 * scales)

    ends = lossless_ends(values.T if change == "transposed" else values, Ends(values.min(1), values.max(1)), ours)
    steps = ((ends.high - ends.low) / 255)[:, None]
    rounded = (values / steps).round().clip(-128, 127)
    np.testing.assert_allclose(rounded * steps, values, rtol=1e-4)
    if change in ("none", "transposed"):
        np.testing.assert_array_equal(rounded, integers)


def test_weights_that_lie_on_no_grid_keep_the_toolkits_ranges():
    values = np.random.default_rng(0).normal(size=(4, 50))
    ends = lossless_ends(values, Ends(values.min(1), values.max(1)), Ends(np.array(-1.28), np.array(1.27)))
    np.testing.assert_array_equal([ends.low, ends.high], [values.min(1), values.max(1)])


def test_the_last_layer_table_is_kept_without_the_time_of_day():
    def log(clock, operator):
        lines = [
            "Network Layer Information Table",
            f"1   {operator}   INT8   NPU   (1,8,4,4)   (1,8,4,4)   0/0/0   1   {operator}:y",
            "<<<<<<<< end: rknn::RKNNModelRegCmdbuildPass",
            f"Export RKNN model to /tmp/{clock}/check.rknn",
            "Total Weight Memory Size: 2KB",
        ]
        return "".join(f"D RKNN: [{clock}] {line}\n" for line in lines)

    kept = table_as_printed(log("10:00:00.001", "Relu") + log("10:00:07.002", "Tanh"))
    assert kept == table_as_printed(log("23:59:00.999", "Tanh"))
    assert read_table(kept) == read_table(log("10:00:07.002", "Tanh"))
