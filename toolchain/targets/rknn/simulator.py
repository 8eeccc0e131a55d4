"""Runs the validation samples in the toolkit's simulator.

The simulator cannot load an exported file, so the network is built again in the same way, up to the native compiler.
"""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from toolchain.data.feed import Feed
from toolchain.data.records import Records, write_records
from toolchain.engine.worker import announce, tracked
from toolchain.errors import BuildError
from toolchain.graphs.activations import warn_of_float16_overflow
from toolchain.targets.rknn.isolation import AttemptError, isolated
from toolchain.targets.rknn.network import Approach, Network
from toolchain.targets.rknn.toolkit import Built


def simulate(
    out: Path,
    model: Mapping[str, Path],
    fused: Mapping[str, Path],
    calibration: Mapping[str, Path],
    samples: Path,
    chip: str,
    config: dict[str, object],
) -> str:
    """`model` and `fused` are what the compiling step wrote."""
    network, approach = Network.read(model, calibration, chip, config), Approach.read(model["approach.json"])
    contract, records = network.contract, Records(samples)
    if approach.route == "float16":
        every = (node.name for node in network.graph.graph.node)
        warn_of_float16_overflow(network.graph, islice(Feed(samples, contract), 8), every)

    def run() -> None:
        announce("building for the simulator")
        for name, path in fused.items():
            Path(name).symlink_to(path)
        outputs = tracked(map(Built(network, approach, to_export=False).simulate, records), "simulating", len(records))
        write_records(out / "outputs.bin", [each.name for each in contract.outputs], len(records), outputs)

    try:
        isolated(run)
    except AttemptError as failure:
        raise BuildError(
            f"rknn-toolkit2 compiled the model for the {chip}, but cannot simulate it: {failure}",
            "Validate it on a board, under [devices].",
        ) from None
    return f"{len(records):,} samples in the simulator"
