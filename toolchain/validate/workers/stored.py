"""A model's outputs for a dataset, as they are stored. Large ones are digested as they come."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.data.workers.tensor_file import Section, TensorFile, write_tensors
from toolchain.errors import BuildError
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.contract import Contract
from toolchain.records.files import OUTPUTS, TAIL
from toolchain.validate.requests import WHOLE_SAMPLES, Storing


def store_outputs(out: Path, request: Storing, names: list[str], count: int, outputs: Iterable[Tensors]) -> None:
    rest = iter(outputs)
    first = list(islice(rest, WHOLE_SAMPLES))
    if request.reading and request.reading.digests and count > len(first):
        reader, tail = reader_for(Contract.load(request.read_with), {}, request.reading), request.read_with.get(TAIL)
        if kept := _digested_names(reader, run_tail(tail, first)):
            records = (_record(reader, each) for each in run_tail(tail, chain(first, rest)))
            write_tensors(out / OUTPUTS, names, len(first), first, Section(kept, count, records))
            return
    write_tensors(out / OUTPUTS, names, count, chain(first, rest))


def read_outputs(path: Path, tail: Path | None, reader: OutputReader) -> Iterator[Tensors]:
    """Past any tail, and the same however they were stored."""
    file = TensorFile(path)
    return map(Digest.restored, file.appendix()) if file.has_appendix else map(reader.kept, run_tail(tail, file))


def _digested_names(reader: OutputReader, outputs: Iterable[Tensors]) -> list[str]:
    with suppress(BuildError):  # a decoder that does not fit is for the gate to explain
        return [list(_record(reader, each)) for each in outputs][-1]
    return []


def _record(reader: OutputReader, outputs: Tensors) -> Tensors:
    return kept.record() if isinstance(kept := reader.kept(outputs), Digest) else {}
