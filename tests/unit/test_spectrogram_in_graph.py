"""A spectrogram that a model computes itself is found by its arithmetic, and is never rounded."""

import json

import numpy as np
import onnx
import pytest

from kit import models
from kit.generator.sketch import Sketch
from kit.spectrograms import LENGTH, SPELLINGS, log_mels, network, powers, sketch
from toolchain.board.host_spectrogram import HostSpectrogram
from toolchain.board.steps import OPERATORS, Tail
from toolchain.onnx_graph.index import Index
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.spectrograms import FOLLOWING, TRANSFORMS, is_fourier_basis, spectrogram_nodes
from toolchain.onnx_graph.steps import steps_of
from toolchain.quantize.workers.selection import int8_nodes
from toolchain.records.files import MODEL, SPECTROGRAM
from toolchain.records.source import Signature
from toolchain.sources.requests import Import
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.importer import import_model


def imported(out, model, spectrogram="host", **shapes):
    files = {"m.onnx": models.save(model, out.parent / "m.onnx")}
    import_model(out, Import(model=files, main="m.onnx", shapes=Shapes(**shapes), spectrogram=spectrogram))
    return Signature.read(out / Signature.FILE)


def assert_agrees(out, source):
    on_host = HostSpectrogram.read(out / SPECTROGRAM)
    for volume in (1, 0.01):
        sound = {"x": np.random.default_rng(2).normal(0, volume, (1, LENGTH)).astype(np.float32)}
        found = Session(out / MODEL)(on_host(sound))
        for name, expected in Session(source, optimize=False)(sound).items():
            np.testing.assert_allclose(found[name], expected, rtol=2e-3, atol=2e-3, strict=True)


def quantized_operators(out):
    graph = onnx.load(out / MODEL).graph
    in_int8 = int8_nodes(graph, Index(graph), set())
    return [node.op_type for node in graph.node if node.name in in_int8]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_leading_spectrogram_moves_to_the_host(out, spelling, seed):
    g = sketch(seed + 10 * SPELLINGS.index(spelling), spelling)
    features = log_mels(g, powers(g, spelling)) if seed else g.op("Sqrt", powers(g, spelling))
    source = g.model(network(g, features))
    signature = imported(out, source)
    assert signature.operators == {"Conv": 1, "Relu": 1, "ReduceMean": 1, "Gemm": 1}
    assert [(each.name, each.shape) for each in signature.inputs] == [("x", [1, LENGTH])]
    assert [each.name for each in signature.network_inputs] == ["x"]
    assert_agrees(out, source)


def test_cepstral_coefficients_are_part_of_the_spectrogram(out):
    g = sketch(0, "conv")
    dct = np.cos(np.pi * np.outer(np.arange(32) + 0.5, np.arange(20)) / 32)
    source = g.model(network(g, g.op("MatMul", log_mels(g, powers(g, "conv"), bands=32), dct)))
    assert imported(out, source).network_inputs[0].shape[1] == 20
    assert_agrees(out, source)


def test_a_spectrogram_may_be_an_output_too(out):
    g = sketch(0, "matmul")
    features = log_mels(g, powers(g, "matmul"))
    source = g.model(network(g, features), features)
    assert "Log" not in imported(out, source).operators
    assert_agrees(out, source)


def test_the_network_may_take_two_spectrograms_and_the_sound_itself(out):
    g = sketch(0, "stft")
    power = powers(g, "stft")
    both = g.op("Add", network(g, log_mels(g, power)), network(g, g.op("Sqrt", power)))
    source = g.model(g.op("Add", both, g.op("MatMul", "x", g.weights("x", (LENGTH, 8), LENGTH))))
    inputs = imported(out, source).network_inputs
    assert len(inputs) == 3
    assert (inputs[0].name, inputs[0].shape) == ("x", [1, LENGTH])
    assert_agrees(out, source)


@pytest.mark.parametrize("why", [{"spectrogram": "model"}, {"states": {"x": "next"}}])
@pytest.mark.parametrize("spelling", ["conv", "matmul"])
def test_a_spectrogram_that_stays_in_the_model_stays_in_float(out, spelling, why):
    g = sketch(1, spelling)
    assert imported(out, g.model(network(g, log_mels(g, powers(g, spelling)))), **why).network_inputs is None
    assert not (out / SPECTROGRAM).exists()
    assert quantized_operators(out) == ["Conv", "Relu", "ReduceMean", "Gemm"]


def test_a_model_that_is_only_a_spectrogram_stays_whole(out):
    g = sketch(0, "two_convs")
    signature = imported(out, g.model(log_mels(g, powers(g, "two_convs"))))
    assert signature.only_spectrogram
    assert quantized_operators(out) == []


def test_one_frame_of_features_is_no_gather(out):
    g = sketch(0, "matmul")
    features = log_mels(g, powers(g, "matmul"))
    frames = g.shape(features)[1]
    patch = g.op("Gather", g.op("Reshape", features, [frames, 20]), [list(range(frames))])
    source = g.model(network(g, patch), features)
    assert "Gather" not in imported(out, source).operators
    assert_agrees(out, source)


def test_learned_layers_are_no_spectrogram_even_where_they_are_squared(out):
    g = Sketch(0, (1, LENGTH))
    filtered = g.op("Conv", g.op("Unsqueeze", "x", [1]), g.dice.normal(0, 0.1, (40, 1, 64)), strides=[32])
    energies = g.op("Log", g.op("Add", g.op("Pow", g.transpose(filtered, 0, 2, 1), 2.0), 1.0))
    assert imported(out, g.model(network(g, energies))).network_inputs is None
    graph = onnx.load(out / MODEL).graph
    assert spectrogram_nodes(graph, Index(graph)) == []


@pytest.mark.parametrize("seed", range(20))
def test_waves_are_told_from_other_weights(seed):
    dice = np.random.default_rng(seed)
    size = int(dice.integers(32, 400))
    waves = np.cos(2 * np.pi * np.outer(np.arange(size // 2), np.arange(size)) / size + dice.random())
    assert is_fourier_basis(waves * np.blackman(size))
    assert is_fourier_basis(np.round(127 * waves * np.hanning(size)))  # as a file with int8 weights has them
    assert not is_fourier_basis(dice.normal(size=waves.shape))
    assert not is_fourier_basis(dice.normal(size=(64, 16)))
    assert not is_fourier_basis(np.eye(size))
    assert not is_fourier_basis(np.zeros(waves.shape))


def test_a_board_has_a_step_for_all_that_a_spectrogram_may_hold():
    assert OPERATORS.keys() >= {*FOLLOWING, *TRANSFORMS}


@pytest.mark.parametrize("seed", range(12))
def test_the_steps_for_signals_equal_onnxruntime(seed):
    g = Sketch(seed, (2, 3, 20, 2))
    axes = g.pick(1, 2)
    signal = "x" if axes == 2 else g.op("Reshape", "x", [2, 3, 40])
    convolved = g.op(
        "Conv",
        g.op("Pad", signal, [0, 0, *[1] * axes] * 2, mode=g.pick("reflect", "edge", "constant")),
        g.dice.normal(size=(4, 3, *g.dice.integers(1, 3, axes))),
        g.bias(4),
        strides=g.dice.integers(1, 4, axes).tolist(),
        dilations=g.dice.integers(1, 3, axes).tolist(),
        pads=g.dice.integers(0, 3, 2 * axes).tolist(),
    )
    transformed = g.op("DFT", "x", axis=g.pick(1, 2), inverse=g.pick(0, 1))
    framed = g.op(
        "STFT", g.op("Reshape", "x", [2, 120, 1]), np.int64(g.pick(5, 16)), "", np.int64(16), onesided=seed % 2
    )
    rows = g.op("Reshape", "x", [40, 6])
    product = g.op("Gemm", rows, g.dice.normal(size=(40, 5)), g.bias(5), transA=1, alpha=0.5, beta=2.0)
    model = g.model(convolved, transformed, framed, product)
    steps = steps_of(model.graph.node, model.graph.initializer, [each.name for each in model.graph.output])
    for name, found in Tail(json.loads(json.dumps(steps)))(g.feed).items():
        np.testing.assert_allclose(found, g.value(name), atol=1e-4, strict=True)
