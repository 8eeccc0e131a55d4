"""Reading rknn-toolkit2's table of layers."""

import pytest

from toolchain.errors import BuildError
from toolchain.records.artifact import ChipMapping, Estimates
from toolchain.targets.rknn.workers.layers import chip_mapping, read_layers, read_table

TABLE = """\
D RKNN: [06:28:11.703]        Network Layer Information Table
D RKNN: [06:28:11.703] ID OpType DataType Target InputShape OutputShape Cycles(DDR/NPU/Total) RW(KB) FullName
D RKNN: [06:28:11.703] 0  InputOperator INT8    CPU \\                          (1,3,8,8) 0/0/0 0 InputOperator:x
D RKNN: [06:28:11.703] 1  ConvRelu      FLOAT16 NPU (1,3,8,8),(4,3,3,3),(4)     (1,4,8,8) 1/2/2 5 Conv:first one
D RKNN: [06:28:11.703] 2  Conv          INT8    NPU (1,4,8,8),(1,4,3,3),(4),... (1,4,8,8) 1/2/2 5
D RKNN: [06:28:11.703] 3  Reshape       INT8    CPU (1,4,8,8),(2)               (1,256)   0/0/0 1 Reshape:last
D RKNN: [06:28:11.703] <<<<<<<< end
"""


def test_the_layer_table():
    table = read_table(TABLE)
    assert chip_mapping(table) == ChipMapping(
        layers=3,
        cpu_layers=["Reshape:last"],
        float_layers=["Conv:first one"],
        accelerated_mac_share=1,
        estimates=table.estimates,
    )
    assert table.share(lambda layer: layer.is_float) == 0.75


def test_a_column_that_only_some_chips_have_and_the_estimates():
    sparse = TABLE.replace("1/2/2 5 Conv", "1/2/7 0% 5 Conv") + "D RKNN: [1] Total Weight Memory Size: 2.5KB\n"
    table = read_table(sparse)
    assert table.layers[0].name == "Conv:first one"
    assert table.estimates == Estimates(cycles=9, weight_bytes=2560, internal_bytes=None)


@pytest.mark.parametrize("log", ["", TABLE.replace("NPU (1,4", "DSP (1,4"), TABLE.partition("FullName")[0]])
def test_a_table_that_cannot_be_read_is_no_empty_table(log):
    with pytest.raises(BuildError, match="no layer table that can be read"):
        read_layers(log)
