"""Which outputs are stored as digests, and how much disk a model's outputs take."""

import math
from collections.abc import Iterable

from toolchain.engine.environments import Environment
from toolchain.engine.graph import Node, Result
from toolchain.records.contract import Contract
from toolchain.records.files import TAIL, FileSet
from toolchain.records.reading import Reading
from toolchain.validate.requests import WHOLE_SAMPLES, Storing

DIGESTED = "digested"  # names the need by which a node that may store digests gets the model's contract
DIGEST_SHARE = 0.02  # of the outputs' size, as a rule
BYTES_PER_VALUE = 4


def can_digest(toolchain: Environment) -> bool:
    """Tells whether a toolchain has the libraries that tails and decoders need. A plugin's may lack them."""
    has_opencv = any(each.startswith("opencv-python") for each in toolchain.packages)
    return has_opencv and "onnxruntime" in toolchain.packages


def storing(reading: Reading, digested: Result | None, *made: Result) -> Storing:
    """Returns how a step is to store outputs. They go through the tail of the last of `made` that has one."""
    if digested is None:
        return Storing()
    contract = Contract.load(digested.files)
    digests = reading.digests_for(contract)
    if not digests and not contract.state_outputs:  # a state may come from the tail too
        return Storing()
    read_with = FileSet(digested.files).only(Contract.FILE)
    for result in made:
        if TAIL in result.files:
            read_with[TAIL] = result[TAIL]
    return Storing(reading=reading if digests else None, read_with=read_with)


def bytes_of_outputs(reading: Reading, contract: Contract, samples: int, runs: Iterable[Node]) -> int:
    """Estimates what these nodes will store together, if each runs the model on so many samples."""
    as_digests: float = samples  # counted in whole samples
    if reading.digests_for(contract):
        as_digests = min(samples, WHOLE_SAMPLES + DIGEST_SHARE * samples)
    stored = sum(as_digests if each.named.get(DIGESTED) else samples for each in runs)
    return math.ceil(BYTES_PER_VALUE * contract.output_values * stored)
