"""Values beyond float16 are scaled down, kept in float32, or objected to. Real float16 comes from onnx.reference."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from kit import models
from kit.generator.sketch import Sketch
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.onnx_graph.runtime import Session
from toolchain.records.artifact import Artifact
from toolchain.records.contract import Contract, Input
from toolchain.records.files import MODEL, ModelFiles
from toolchain.records.objections import Objections
from toolchain.targets.float16.requests import CheckOverflow, Float16Layers, Rescale
from toolchain.targets.float16.workers.overflow import check_overflow, rescale
from toolchain.targets.onnx.requests import Export
from toolchain.targets.onnx.workers.export import export
from toolchain.targets.onnx.workers.float16 import in_float16

SHAPE = [1, 8, 4, 4]


class Bench:
    """A model with its samples on disk, and the workers called on them."""

    def __init__(self, folder, g, y):
        self.folder = folder
        self.y = y
        self.model = g.model(y)
        Contract([Input("x", SHAPE, "float32", False)], []).save(folder)
        self.files = ModelFiles({MODEL: models.save(self.model, folder / MODEL), Contract.FILE: folder / Contract.FILE})
        self.usual = [g.dice.random(SHAPE, np.float32) for _ in range(12)]

    def samples(self, name, arrays):
        write_tensors(self.folder / name, ["x"], len(arrays), ({"x": each} for each in arrays))
        return self.folder / name

    def out(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def rescale(self, scope, calibrates=True):
        calibration = self.samples("calibration", self.usual) if calibrates else None
        rescale(self.out("rescaled"), Rescale(model=self.files, scope=scope, calibration=calibration))
        self.files[MODEL] = self.folder / "rescaled" / MODEL
        return onnx.load(self.files[MODEL])

    def objections(self, layers, calibration=(), validation=()):
        request = CheckOverflow(
            model=self.files,
            layers=layers,
            calibration=self.samples("calibration", [*self.usual, *calibration]),
            validation=self.samples("validation", [*self.usual, *validation]),
        )
        check_overflow(self.folder, request)
        return " ".join(Objections.read(self.folder / Objections.FILE).reasons) or None

    def assert_right(self, model, x, tolerance):
        expected = Session(self.model, optimize=False)({"x": x})[self.y]
        (found,) = ReferenceEvaluator(model).run(None, {"x": x})
        np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


def spelt_layer_norm(g, x):
    x = g.op("Sub", x, g.op("ReduceMean", x, axes=[1]))
    return g.op("Div", x, g.op("Sqrt", g.op("Add", g.op("ReduceMean", g.op("Pow", x, 2.0), axes=[1]), 1e-6)))


def rms_norm(g, x):
    root = g.op("Sqrt", g.op("Add", 1e-5, g.op("ReduceMean", g.op("Mul", x, x), axes=[1])))
    return g.op("Mul", x, g.op("Reciprocal", root))


def clamped_l2_norm(g, x):
    total = g.op("Clip", g.op("ReduceSum", g.op("Mul", x, x), [1]), 1e-12)
    return g.op("Div", x, g.op("Pow", total, 0.5))


OVERFLOWING = {
    "spelt layer norm": spelt_layer_norm,
    "rms norm": rms_norm,
    "clamped l2 norm": clamped_l2_norm,
    "l2 pool": lambda g, x: g.op("Sqrt", g.op("Flatten", g.op("GlobalAveragePool", g.op("Mul", x, x)))),
    "layer norm": lambda g, x: g.op("LayerNormalization", x, g.gain(4), g.bias(4)),
    "instance norm": lambda g, x: g.op("InstanceNormalization", x, g.gain(8), g.bias(8)),
    "l2 norm": lambda g, x: g.op("Div", x, g.op("ReduceL2", x, axes=[1])),
    "lp norm": lambda g, x: g.op("LpNormalization", x, axis=1),
}


def bench_of(folder, block):
    g = Sketch(0, SHAPE)
    return Bench(folder, g, block(g, g.op("Mul", "x", 900.0)))


@pytest.mark.parametrize("calibrates", [True, False])
@pytest.mark.parametrize("name", OVERFLOWING)
def test_scaling_down_keeps_the_result_and_fits_float16(tmp_path, name, calibrates):
    bench = bench_of(tmp_path, OVERFLOWING[name])
    assert "float16 overflows" in bench.objections(Float16Layers("all"))
    model = bench.rescale("all", calibrates)
    assert bench.objections(Float16Layers("all")) is None
    bench.assert_right(model, bench.usual[0], 1e-5)
    bench.assert_right(in_float16(model, []), bench.usual[0], 1e-2)


def test_a_scaled_normalisation_keeps_the_form_that_compilers_fuse(tmp_path):
    model = bench_of(tmp_path, spelt_layer_norm).rescale("all")
    assert [node.op_type for node in model.graph.node][-6:] == ["Mul", "Pow", "ReduceMean", "Add", "Sqrt", "Div"]


def test_a_model_that_fits_is_left_alone(tmp_path):
    g = Sketch(0, SHAPE)
    bench = Bench(tmp_path, g, g.op("Clip", spelt_layer_norm(g, "x"), -3e38, 3e38))
    assert bench.rescale("all") == bench.model
    assert bench.objections(Float16Layers("all")) is None


def test_a_huge_constant_that_is_no_mask_stays_and_is_objected_to(tmp_path):
    g = Sketch(0, SHAPE)
    bench = Bench(tmp_path, g, g.op("Mul", g.op("Mul", "x", 1e-4), -1e6))
    assert bench.rescale("all") == bench.model
    assert "1e+06 in Mul_1 (Mul)" in bench.objections(Float16Layers("all"))


@pytest.mark.parametrize("where", ["calibration", "validation"])
def test_one_last_sample_is_enough_for_an_objection(tmp_path, where):
    bench = bench_of(tmp_path, lambda g, x: g.op("Tanh", x))
    assert bench.objections(Float16Layers("all")) is None
    reason = bench.objections(Float16Layers("all"), **{where: [100 * bench.usual[0]]})
    assert "Mul_0 (Mul), Tanh_1 (Tanh)" in reason


def test_int8_layers_may_hold_any_value_unless_the_compiler_leaves_them_in_float(tmp_path):
    g = Sketch(0, SHAPE)

    def rounded(x, scale):
        return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale), scale)

    large = rounded(g.op("Mul", rounded("x", 0.004), 2e5), 1e3)
    bench = Bench(tmp_path, g, rounded(g.op("Relu", large), 1e3))
    assert bench.objections(Float16Layers("unquantized")) is None
    assert "Relu_5 (Relu)" in bench.objections(Float16Layers("unquantized", also=("Relu_5",)))


@pytest.mark.parametrize(("data", "weights"), [(1e6, 1.0), (1.0, 1e6), (1e5, 1e5)])
def test_operands_of_products_are_scaled_for_a_target_that_sums_in_float32(tmp_path, data, weights):
    g = Sketch(0, SHAPE)
    x = g.op("Conv", g.op("Mul", "x", data), weights * g.bias(8, 8, 1, 1), data * weights * g.bias(8))
    bench = Bench(tmp_path, g, g.op("MatMul", x, x))
    assert "Conv_1 (Conv), MatMul_2 (MatMul)" in bench.objections(Float16Layers("operands"))
    model = bench.rescale("operands")
    assert bench.objections(Float16Layers("operands")) is None
    bench.assert_right(model, bench.usual[0], 1e-5)


@pytest.mark.parametrize("name", [*OVERFLOWING, "output"])
def test_onnx_keeps_large_values_in_float32(tmp_path, name):
    bench = bench_of(tmp_path, OVERFLOWING.get(name, lambda g, x: g.op("Mul", x, x)))
    dim = [0.01 * each for each in bench.usual]
    calibration = bench.samples("late", [*dim, *bench.usual])
    export(bench.out("built"), Export(model=bench.files, name="net", form="float16", calibration=calibration))

    shipped = onnx.load(tmp_path / "built/dist/net.onnx")
    onnx.checker.check_model(shipped, full_check=True)
    bench.assert_right(shipped, bench.usual[0], 1e-2)
    kept = Artifact.read(tmp_path / "built" / Artifact.FILE).compilation[Export.FLOAT32_NODES]
    assert "Mul_0" not in kept
    assert bench.objections(Float16Layers("all", but=tuple(kept))) is None
