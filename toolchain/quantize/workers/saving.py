"""Writes a quantized model's files, as a target reads them."""

from pathlib import Path

import onnx

from toolchain.onnx_graph.cost import float_mac_share
from toolchain.onnx_graph.files import write_parts
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.storing import write_candidate
from toolchain.records.contract import Contract
from toolchain.records.files import ENCODINGS


def save(out: Path, chosen: Candidate, contract: Contract) -> str:
    """Writes the encodings and their QDQ export, with the tail and the contract that now go with them."""
    quantized = chosen.quantized()
    onnx.checker.check_model(quantized)
    write_parts(out, quantized, chosen.tail, contract)
    write_candidate(out / ENCODINGS, chosen, exact=False)
    return f"{1 - float_mac_share(quantized):.1%} of multiply-adds in {chosen.encodings.scheme.precision}"
