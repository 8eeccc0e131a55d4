"""Which outputs are stored as digests, and how much disk a model's outputs take."""

import math
from collections.abc import Iterable

from toolchain.engine.environments import Environment
from toolchain.engine.graph import Node, Result
from toolchain.records.contract import Contract
from toolchain.records.files import TAIL, FileSet
from toolchain.records.reading import Reading
from toolchain.validate.requests import WHOLE_SAMPLES, Storing

DIGESTED = "digested"  # the need of a node that may store digests: the model's contract
DIGEST_SHARE = 0.02  # of the outputs' size, as a rule


def can_digest(toolchain: Environment) -> bool:
    """Tails and decoders need these, which a plugin's toolchain may lack."""
    return "onnxruntime" in toolchain.packages and any(each.startswith("opencv-python") for each in toolchain.packages)


def storing(reading: Reading, digested: Result | None, *made: Result) -> Storing:
    """The last of `made` that has a tail has the one that follows these outputs."""
    if digested is None or not reading.digests_for(Contract.load(digested.files)):
        return Storing()
    tail = FileSet({name: path for each in made for name, path in each.files.items()}).only(TAIL)
    return Storing(reading=reading, read_with=FileSet(digested.files).only(Contract.FILE) | tail)


def bytes_of_outputs(reading: Reading, contract: Contract, samples: int, runs: Iterable[Node]) -> int:
    """For all these nodes, each of which runs a model on so many samples."""
    digested = min(samples, WHOLE_SAMPLES + DIGEST_SHARE * samples) if reading.digests_for(contract) else samples
    return math.ceil(
        4 * contract.output_values * sum(digested if each.named.get(DIGESTED) else samples for each in runs)
    )
