"""A made-up Rockchip board whose rates are known, and the table of layers' times that its runtime would give."""

import numpy as np

from toolchain.targets.rknn.rates import hardware
from toolchain.targets.rknn.rates.formula import price
from toolchain.targets.rknn.rates.layer import Layer
from toolchain.targets.rknn.speed import RK3588_RATES, Rates

SLOW_BOARD = Rates(
    **RK3588_RATES.to_json()
    | {
        "layer_us": 25,
        "int8_us_per_kilocycle": 3.5,
        "float16_us_per_kilocycle": 3.0,
        "traffic_us_per_kb": 0.2,
        "lookup_ns_per_value": 1.1,
    }
)
HEADER = "ID OpType DataType Target InputShape OutputShape Cycles(DDR/NPU/Total) Time(us) MacUsage(%) RW(KB) FullName"


def varied_layers(seed, count):
    """Convolutions and sums of many sizes, in both precisions."""
    random = np.random.default_rng(seed)
    layers = []
    for number in range(count):
        op = str(random.choice(["ConvRelu", "ConvExSwish", "Add"]))
        value_bytes = int(random.choice([1, 2]))
        channels = int(random.choice([32, 64, 128]))
        side = int(random.choice([4, 10, 20, 40, 80]))
        window = int(random.choice([1, 3]))
        shape = (1, channels, side, side)
        second = shape if op == "Add" else (channels, channels, window, window)
        layer = Layer(
            op=op,
            dtype="INT8" if value_bytes == 1 else "FLOAT16",
            device="NPU",
            name=f"{op}:{number}",
            inputs=(shape, second),
            result=shape,
            read_kb=sum(hardware.stored_bytes(each, value_bytes) for each in (shape, second)) // 1024,
        )
        layers.append(hardware.with_cycles(layer))
    return layers


def board_table(layers, *, profiling_us=0):
    lines = [HEADER, "1 InputOperator UINT8 CPU \\ (1,3,32,32) 0/0/0 4 \\ 0 InputOperator:image"]
    for number, layer in enumerate(layers, 2):
        inputs = ",".join(map(_cell, layer.inputs))
        time = round(1000 * price(layer, SLOW_BOARD).cost + profiling_us)
        lines.append(
            f"{number} {layer.op} {layer.dtype} NPU {inputs} {_cell(layer.result)} 1/2/2 {time} 4.34 "
            f"{layer.read_kb} {layer.name}"
        )
    return "\n".join(lines) + "\n"


def _cell(shape):
    return f"({','.join(map(str, shape))})"
