"""A model's tail in C gives what onnxruntime does, or is refused with the node's name."""

import numpy as np
import onnx
import pytest

from kit.c import Driver, Stored
from kit.generator.networks import network
from toolchain.kinds.base import reading_of
from toolchain.onnx_graph.index import shape_of
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract
from toolchain.records.files import EvalFiles
from toolchain.records.objections import Objections
from toolchain.targets.c.requests import CheckTail
from toolchain.targets.c.workers.tail.node import UntranslatableError
from toolchain.targets.c.workers.tail.translation import TRANSLATORS, translate
from toolchain.targets.c.workers.tail_check import check_tail

UNARY = """Abs Atan Ceil Cos Elu Erf Exp Floor HardSigmoid HardSwish LeakyRelu Neg Relu Round Sigmoid Sign Sin Softplus
    Tanh"""
BINARY = "Add Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul PRelu Sub Sum"
REDUCING = "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
# Each is an opset, and statements that read `a` of 1 x 4 x 3 x 5 and `b` of 1 x 4 x 1 x 1. Every `y...` is an output.
TAILS = {
    "unary": (20, " ".join(f"y{op} = {op}(a)" for op in UNARY.split())),
    "binary": (20, " ".join(f"y{op} = {op}(a, b)" for op in BINARY.split())),
    "reducing": (18, "axes = ints[1, -1] " + " ".join(f"y{op} = {op}<keepdims=0>(a, axes)" for op in REDUCING.split())),
    "positive": (
        20,
        """e = Exp(a) y1 = Log(e) y2 = Sqrt(e) y3 = Reciprocal(e) y4 = Pow(e, b) y5 = Div(a, e) y6 = Gelu(a)
        y7 = Gelu<approximate="tanh">(a) y8 = Mod<fmod=1>(a, e) y9 = LeakyRelu<alpha=0.3>(a) y10 = Clip(a, , one)""",
    ),
    "logic": (
        17,
        """p = Greater(a, b) q = Cast<to=9>(a) n = Not(p) y1 = And(p, q) y2 = Or(n, q) y3 = Where(p, a, b)
        big = Mul(a, ten) i = Cast<to=7>(big) k = ints[7] y4 = Div(i, k) y5 = Mod(i, k) y6 = Cast<to=1>(i)""",
    ),
    "old attributes": (
        11,
        """y1 = Softmax<axis=2>(a) y2 = ReduceSum<axes=[2]>(a) y3, y4 = Split<axis=3, split=[2, 3]>(a)
        y5 = Squeeze<axes=[2]>(b) y6 = Unsqueeze<axes=[0]>(b) y7 = ReduceMax(a) y8 = Flatten<axis=2>(a)""",
    ),
    "normalising": (
        17,
        """y1 = Softmax<axis=1>(a) y2 = LogSoftmax(a) y3 = LpNormalization<axis=1>(a) y4 = LpNormalization<p=1>(a)
        w = floats[1, 2, 3, 4, 5] y5 = LayerNormalization(a, w, w) v = floats[1, 2, 3, 4]
        y6 = BatchNormalization(a, v, v, v, v) y7 = GlobalAveragePool(a) y8 = GlobalMaxPool(a)""",
    ),
    "moving": (
        17,
        """t = Transpose<perm=[0, 3, 1, 2]>(a) s = ints[0, -1, 2] y1 = Reshape(t, s) y2 = Identity(a)
        first = ints[-1, 1] last = ints[-99, 99] axes = ints[3, 1] steps = ints[-2, 2]
        y3 = Slice(a, first, last, axes, steps) own = Shape(a) wide = Expand(b, own) y4 = Concat<axis=-2>(a, wide, a)
        twice = ints[1, 2, 1, 3] y5 = Tile(t, twice) pads = ints[0, 0, 1, 0, 0, 0, 2, 1] y6 = Pad(a, pads, ten)
        y7 = DepthToSpace<blocksize=2>(a) y8 = Mul(ten, ten)""",
    ),
    "ranking, as YOLO26 ends": (
        17,
        """s = ints[1, 4, 15] flat = Reshape(a, s) rows = Transpose<perm=[0, 2, 1]>(flat)
        best = ReduceMax<axes=[2], keepdims=0>(rows) k = ints[6] y1, places = TopK(best, k) last = ints[-1]
        column = Unsqueeze(places, last) four = ints[1, 1, 4] spread = Tile(column, four)
        y2 = GatherElements<axis=1>(rows, spread) y3 = Gather<axis=2>(flat, places)
        two = ints[2] y4, y5 = TopK<axis=1, largest=0>(a, two) y6 = ArgMin<axis=3>(a)""",
    ),
    "looking up, as MoveNet ends": (
        17,
        """row = ArgMax<axis=2>(a) column = ArgMax<axis=1>(a) s = ints[1, 4, 5, 1] rows = Reshape(row, s)
        y1 = GatherND<batch_dims=2>(a, rows) t = ints[15, 1] columns = Reshape(column, t) none = Sub(columns, columns)
        places = Concat<axis=1>(none, columns) y2 = GatherND(a, places)
        picks = ints[-1, 0] y3 = Gather<axis=3>(a, picks)
        at = Constant<value=int64[1, 2] {0, 2}>() part = Gather<axis=1>(a, at) u = ints[1, 3, 5]
        summed = ReduceMax<axes=[1, 2]>(part) update = Reshape(summed, u) y4 = ScatterND(a, at, update)""",
    ),
    "quantized": (
        17,
        """scale = Constant<value=float {0.013}>() zero = Constant<value=int8 {-7}>() q = QuantizeLinear(a, scale, zero)
        t = Transpose(q) y1 = DequantizeLinear(t, scale, zero) scales = floats[0.1, 0.2, 0.3, 0.4]
        w = Constant<value=int8[4, 1] {1, -2, 3, 4}>() real = DequantizeLinear<axis=0>(w, scales) s = ints[1, 4]
        row = Reshape(b, s) y2 = MatMul(row, real) u = QuantizeLinear(a, scales) y3 = DequantizeLinear(u, scales)""",
    ),
    "layers": (
        17,
        """s = ints[12, 5] m = Reshape(a, s) v = floats[1, 2, 3, 4, 5] y1 = MatMul(a, v)
        y2 = Gemm<transA=1, alpha=0.5, beta=2.0>(m, m, v) t = Transpose<perm=[0, 1, 3, 2]>(a) y3 = MatMul(a, t)
        w = Constant<value=float[2, 2, 2, 1] {1, -2, 3, 4, 5, 6, -7, 8}>() bias = floats[1, 2]
        y4 = Conv<group=2, pads=[1, 0, 2, 1], strides=[1, 2], dilations=[2, 1]>(a, w, bias)
        y5 = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(a)
        y6 = AveragePool<kernel_shape=[2, 3], pads=[1, 1, 0, 1], strides=[2, 1]>(a) size = ints[1, 4, 7, 4]
        y7 = Resize<mode="linear">(a, , , size) y8 = Resize(a, , , size) by = floats[1, 1, 2, 1.5]
        y9 = Resize<mode="linear", coordinate_transformation_mode="align_corners">(a, , by)
        y10 = Resize<nearest_mode="floor", coordinate_transformation_mode="asymmetric">(a, , by)""",
    ),
}


def tail_of(opset, statements):
    statements = f"one = Constant<value=float {{1}}>() ten = Constant<value=float {{10}}>() {statements}"
    for word, attribute in (("ints", "value_ints"), ("floats", "value_floats")):
        before, *lists = statements.split(f"= {word}[")
        for each in lists:
            values, _, rest = each.partition("]")
            numbers = [(int if word == "ints" else float)(number) for number in values.split(",")]
            before += f"= Constant<{attribute}={numbers}>(){rest}"
        statements = before
    graph = f"tail (float[1, 4, 3, 5] a, float[1, 4, 1, 1] b) => () {{ {statements} }}"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> {graph}')
    for node in model.graph.node:
        node.name = f"to {node.output[0]}"
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name.startswith("y"))
    return model


def assert_as_onnxruntime(tails, folder, objects):
    driver = Driver(folder, objects)
    dice = np.random.default_rng(0)
    expected = []
    for title, tail in tails.items():
        outputs = [Stored(each.name, dice.normal(size=shape_of(each)), dice) for each in reversed(tail.graph.input)]
        onnx.save(tail, folder / "tail.onnx")
        driver.add({"tail": folder / "tail.onnx"}, outputs=[each.spec for each in outputs], host_tail="tail")
        driver.run_tail(outputs)
        expected.append((title, Session(tail, optimize=False)({each.spec.name: each.values for each in outputs})))
    for reply, (title, results) in zip(driver.run(), expected, strict=True):
        for name, values in results.items():
            np.testing.assert_allclose(reply[name], values.ravel(), rtol=1e-4, atol=1e-4, err_msg=f"{title}: {name}")


def test_each_operator_gives_what_onnxruntime_does(tmp_path, c_library):
    tails = {title: tail_of(*each) for title, each in TAILS.items()}
    assert {node.op_type for tail in tails.values() for node in tail.graph.node} >= TRANSLATORS.keys()
    assert_as_onnxruntime(tails, tmp_path, c_library)


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 80), marks=pytest.mark.thorough)])
def test_generated_networks_are_right_or_refused(tmp_path, c_library, seeds):
    tails = {}
    for seed in seeds:
        model = network(seed)
        try:
            translate(model, ["x"])
        except UntranslatableError as error:
            assert error.node.op_type in str(error)
        else:
            tails[f"seed {seed}, {model.doc_string}"] = model
    assert len(tails) > len(seeds) / 3
    assert_as_onnxruntime(tails, tmp_path, c_library)


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("y = NonZero(a)", r"'to y' \(NonZero\) has no form in C"),
        ("top = ArgMax<axis=1>(b) s = ints[1] k = Reshape(top, s) y, z = TopK(a, k)", "computes its k from the data"),
        ('pads = ints[0, 0, 1, 1, 0, 0, 1, 1] y = Pad<mode="reflect">(a, pads)', "has mode = reflect"),
        ("y = ArgMax<select_last_index=1>(a)", "has select_last_index = 1"),
    ],
)
def test_a_refusal_names_the_node_and_the_reason(statements, message):
    with pytest.raises(UntranslatableError, match=message):
        translate(tail_of(17, statements), ["a", "b"])


@pytest.mark.parametrize(
    ("statements", "cure"),
    [
        ("y = Softmax(a)", None),
        ("y = NonZero(a)", 'outputs = ["a", "b"] under [models.net]'),
        (
            "s = ints[1, -1, 4] t = Reshape(a, s) u = Transpose<perm=[0, 2, 1]>(t) y = NonMaxSuppression(t, u)",
            "nms=False",
        ),
    ],
)
def test_a_chip_without_python_gets_no_release_of_a_tail_that_c_cannot_run(tmp_path, out, statements, cure):
    onnx.save(tail_of(17, statements), tmp_path / "tail.onnx")
    Contract([], []).save(tmp_path)
    Objections(["Too large."]).save(tmp_path)
    request = CheckTail(
        name="net",
        chip="rv1106",
        tail=tmp_path / "tail.onnx",
        data=EvalFiles({Contract.FILE: tmp_path / Contract.FILE}),
        reading=reading_of("generic", None, {}),
        earlier={Objections.FILE: tmp_path / Objections.FILE},
    )
    check_tail(out, request)
    earlier, *reasons = Objections.read(out / Objections.FILE).reasons
    assert (earlier, len(reasons)) == ("Too large.", cure is not None)
    assert all("The rv1106 runs no Python" in each and "'to y'" in each and cure in each for each in reasons)


def test_memory_is_used_again_once_a_tensor_is_spent():
    chain = " ".join(f"t{at + 1} = Tanh(t{at})" for at in range(20))
    assert translate(tail_of(17, f"t0 = Neg(a) {chain} y = Transpose(t20)"), ["a", "b"]).floats == 2 * 4 * 3 * 5
