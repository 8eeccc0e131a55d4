"""Turns a contract and its samples into the network's, for a model whose spectrogram is computed on the host."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from toolchain.board.host_spectrogram import HostSpectrogram
from toolchain.data.workers.tensor_file import TensorFile, rewrite_rows, write_tensors
from toolchain.engine.worker import tracked
from toolchain.records.contract import Contract, Input
from toolchain.records.files import FED_SAMPLES, SAMPLES
from toolchain.records.source import NetworkInput

KEPT_ROWS = 3  # as they were fed, for holding the import against its source


def with_network_inputs(contract: Contract, taken: Sequence[NetworkInput]) -> Contract:
    """Returns the contract with the inputs that the network takes.

    A spectrogram that has its sound's name keeps that `sound`, which says what time each row covers.
    """
    fed = {each.name: each for each in contract.inputs}
    inputs = []
    for each in taken:
        if not each.from_host:
            inputs.append(fed[each.name])
            continue
        sound = fed[each.name].sound if each.name in fed else None
        inputs.append(
            Input(name=each.name, shape=each.shape, dtype=each.dtype, channels_last=False, sound=sound, from_host=True)
        )
    return replace(contract, inputs=inputs, fed_inputs=contract.inputs)


def apply_spectrogram(out: Path, steps: Path, names: list[str]) -> None:
    """Replaces the samples' file by one with these inputs of the network, and keeps its first rows beside it."""
    on_host = HostSpectrogram.read(steps)
    original = (out / SAMPLES).rename(out / "original.bin")
    fed = TensorFile(original)
    write_tensors(out / FED_SAMPLES, fed.names, min(KEPT_ROWS, len(fed)), islice(fed, KEPT_ROWS))
    rows = tracked(map(on_host, fed), "computing spectrograms", len(fed))
    rewrite_rows(original, out / SAMPLES, names, rows)
    original.unlink()
