"""Runs the validation samples in the toolkit's simulator.

The simulator cannot load an exported file, so the network is built again in the same way, up to the native compiler.
"""

from pathlib import Path

from toolchain.data.workers.carrying import carrier_for
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.worker import announce, tracked
from toolchain.errors import BuildError
from toolchain.records.files import TAIL
from toolchain.targets.rknn.requests import Approach, Simulate
from toolchain.targets.rknn.workers.network import Network
from toolchain.targets.rknn.workers.output import attempt
from toolchain.targets.rknn.workers.toolkit import Built
from toolchain.targets.workers.isolation import AttemptError
from toolchain.validate.workers.stored import store_outputs


def simulate(out: Path, request: Simulate) -> str:
    """Writes outputs.bin, with what the simulator gives for each sample."""
    network = Network.read(request, {**request.fused, **request.model.only(Approach.FILE)})
    approach = Approach.load(request.model)
    samples = request.samples
    contract = network.contract
    records = TensorFile(samples)

    def run() -> None:
        announce("building for the simulator")
        built = Built(network, approach, to_export=False)
        carrier = carrier_for(contract.inputs, request.read_with.get(TAIL))
        store_outputs(
            out,
            request,
            names=[each.name for each in contract.outputs],
            count=len(records),
            outputs=tracked(carrier.along(built.simulate, records, records.starts), "simulating", len(records)),
            has_own_state=carrier.has_state,
        )

    try:
        attempt(run)
    except AttemptError as failure:
        raise BuildError(
            f"rknn-toolkit2 compiled the model for the {request.chip}, but cannot simulate it: {failure}",
            "Validate it on a board, under [devices].",
        ) from None
    return f"{len(records):,} samples in the simulator"
