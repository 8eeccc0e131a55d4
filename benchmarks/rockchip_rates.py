"""Fits the RK3588's rates to public logs of boards, and says how far off its estimates are.

Usage: .venv/bin/python benchmarks/rockchip_rates.py CORPUS
It prints the figures that toolchain/targets/rknn/speed.py and chips.py hold,
and those of docs/explanation/estimates.md.
MobileNetV2 has no public table, so rockchip_tables.py compiles it.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

from toolchain.targets.rknn.rates.fit import TimedLayer, error_of, errors_when_left_out, fit_rates
from toolchain.targets.rknn.rates.formula import price
from toolchain.targets.rknn.rates.layer import BOOKKEEPING, Layer, shapes_in
from toolchain.targets.rknn.speed import Rates

# One core, at known top clocks, with a runtime of the toolkit's own age.
FITTED = ("A-yolov8n-silu-int8-float-head", "A-yolov8n-silu-fp16", "A-yolov8n-relu-int8")
OTHER_BOARD = ("B-yolo11n-int8-cut", "B-yolov5s-int8-cut")
FRAGMENT = "G-rfdetr-small-fragment"  # four rows, with the only normalization that was timed
LAST_SOUND_ROW = {"B-yolov5s-int8-cut": 41}  # each later layer took 150 us longer than its twin before it
# The tables of networks that Rockchip has timed too, and its names for them.
TIMED_BY_ROCKCHIP = {"B-yolo11n-int8-cut": "yolo11n", "B-yolov5s-int8-cut": "yolov5s"}
ROCKCHIP = "https://github.com/airockchip/rknn_model_zoo/"
# Round figures that owe nothing to the logs, so that a table which is left out is truly unseen.
GUESS = Rates(
    layer_us=10,
    int8_us_per_kilocycle=1,
    float16_us_per_kilocycle=1,
    traffic_us_per_kb=0.1,
    lookup_ns_per_value=1,
    conversion_ns_per_value=1,
    softmax_ns_per_value=1,
    normalization_ns_per_value=1,
    cpu_us_per_kb=1,
)


def read_tables(corpus: Path, *, whole: bool = False) -> dict[str, list[TimedLayer]]:
    """Reads each log's layers. Rows whose times are not sound are kept only in a `whole` table."""
    tables = defaultdict(list)
    with (corpus / "timings/rknn_layers.csv").open() as file:
        for row in csv.DictReader(file):
            if row["table"] not in (*FITTED, *OTHER_BOARD, FRAGMENT) or row["op"] in BOOKKEEPING:
                continue
            if not whole and int(row["id"]) > LAST_SOUND_ROW.get(row["table"], sys.maxsize):
                continue
            layer = Layer(
                op=row["op"],
                dtype=row["dtype"],
                device=row["target"],
                name=row["op"],
                npu_cycles=int(row["npu_cycles"]),
                inputs=shapes_in(row["input_shapes"]),
                result=shapes_in(row["output_shapes"])[0],
                read_kb=float(row["rw_kb"]),
            )
            tables[row["table"]].append(TimedLayer(layer, float(row["time_us"])))
    return tables


def rockchips_times(corpus: Path) -> dict[str, dict[str, float]]:
    """Reads Rockchip's own milliseconds for whole models, by chip and then by model."""
    times: dict[str, dict[str, float]] = defaultdict(dict)
    with (corpus / "timings/rknn_models.csv").open() as file:
        for row in csv.DictReader(file):
            if row["source"].startswith(ROCKCHIP):
                for chip in row["chip"].split("/"):
                    times[chip][row["model"]] = float(row["ms"])
    return times


def fitted_rates(corpus: Path) -> Rates:
    tables = read_tables(corpus)
    return fit_rates([tables[name] for name in (*FITTED, FRAGMENT)], GUESS)


def unseen_errors(corpus: Path) -> dict[str, float]:
    """Gives each table's error by rates that were fitted without it."""
    tables = read_tables(corpus)
    errors = errors_when_left_out([tables[name] for name in FITTED], GUESS, always=[tables[FRAGMENT]])
    rates = fitted_rates(corpus)
    return dict(zip(FITTED, errors, strict=True)) | {name: error_of(tables[name], rates) for name in OTHER_BOARD}


def ratios_to_rk3588(corpus: Path) -> dict[str, list[float]]:
    times = rockchips_times(corpus)
    rk3588 = times.pop("rk3588")
    return {chip: [ms / rk3588[model] for model, ms in own.items()] for chip, own in times.items()}


def main(corpus: Path) -> None:
    rates = fitted_rates(corpus)
    print("Rates")
    for name, rate in rates.to_json().items():
        print(f"  {name} = {rate}")
    print("Error of each table's total, by rates fitted without it")
    for name, error in unseen_errors(corpus).items():
        print(f"  {name}: {error:+.1%}")
    print("Against Rockchip's own times")
    tables = read_tables(corpus, whole=True)
    published = rockchips_times(corpus)["rk3588"]
    for name, model in TIMED_BY_ROCKCHIP.items():
        ms = sum(price(row.layer, rates).cost for row in tables[name])
        print(f"  {model}: {ms:.2f} ms against {published[model]}, {ms / published[model] - 1:+.1%}")
    print("Other chips' times over the RK3588's")
    for chip, ratios in ratios_to_rk3588(corpus).items():
        deciles = quantiles(ratios, n=10)
        print(
            f"  {chip}: {median(ratios):.2f}; of {len(ratios)} models, 80% from {deciles[0]:.2f} to {deciles[-1]:.2f}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
