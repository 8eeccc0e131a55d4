"""What a file that Vela has compiled needs of TensorFlow Lite Micro."""

import numpy as np
import pytest

from kit.tflite import operator, tensor, write
from toolchain.targets.ethos_u.workers.micro import PLAN, micro_needs


@pytest.mark.parametrize(
    ("operators", "kernels", "missing"),
    [
        (["ethos-u", "CONV_2D", "ethos-u", "PADV2"], ["Conv2D", "EthosU", "PadV2"], []),
        (["QUANTIZE", "TFLite_Detection_PostProcess"], ["DetectionPostprocess", "Quantize"], []),
        (["CAST", "TOPK_V2", "ADD", "FlexErf"], ["Add", "Cast"], ["TOPK_V2", "FlexErf", "CAST of uint8"]),
    ],
)
def test_each_operator_has_its_kernel_or_is_named(tmp_path, operators, kernels, missing):
    values = [tensor(f"t{at}", [1, 4], "int8" if at else "uint8") for at in range(len(operators) + 1)]
    weights = tensor("weights", [4, 4], "int8", data=bytes(16))
    chain = [operator(name, [values[at], weights], [values[at + 1]]) for at, name in enumerate(operators)]
    (tmp_path / "m.tflite").write_bytes(write(chain, values[:1], values[-1:]))
    needs = micro_needs(tmp_path / "m.tflite")
    assert (needs.kernels, needs.missing) == (kernels, missing)


def test_the_arena_reaches_as_far_as_the_plan_but_for_constants(tmp_path):
    """Vela gives a constant of the CPU's an offset too, which is far into the flash."""
    given = tensor("given", [100])
    constant = tensor("constant", [4], data=bytes(4))
    between = tensor("between", [50], "float32")
    result = tensor("result", [5000])
    operators = [operator("ADD", [given, constant], [between]), operator("ethos-u", [between], [result])]
    plan = np.int32([0, 1, 4, 0, 2_000_000, 112, -1])
    (tmp_path / "m.tflite").write_bytes(write(operators, [given], [result], metadata={PLAN: plan.tobytes()}))
    needs = micro_needs(tmp_path / "m.tflite")
    assert needs.planned_bytes == 112 + 208
    assert 5000 < needs.own_bytes < 10_000
