"""A model's outputs for a dataset, as they are stored. Large ones are digested as they come."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.data.workers.tensor_file import Section, TensorFile, write_tensors
from toolchain.errors import BuildError
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.records.contract import Contract
from toolchain.records.files import OUTPUTS, TAIL
from toolchain.validate.requests import Storing


def store_outputs(out: Path, request: Storing, names: list[str], count: int, outputs: Iterable[Tensors]) -> None:
    """Past the first few, `outputs` may be digests already."""
    rest = iter(outputs)
    first = list(islice(rest, request.whole))
    if request.reading and request.reading.digests and count > len(first):
        kept = _keeping(reader_for(Contract.load(request.read_with), {}, request.reading), request.read_with.get(TAIL))
        if fields := _digested_names(map(kept, first)):
            records = (_record(kept(each)) for each in chain(first, rest))
            write_tensors(out / OUTPUTS, names, len(first), first, Section(fields, count, records))
            return
    write_tensors(out / OUTPUTS, names, count, chain(first, rest))


def as_stored(path: Path) -> Iterator[Tensors]:
    """Each sample's outputs, or its digest where only that was kept."""
    file = TensorFile(path)
    return chain(file, map(Digest.restored, islice(file.appendix(), len(file), None)) if file.has_appendix else ())


def read_outputs(path: Path, tail: Path | None, reader: OutputReader) -> Iterator[Tensors]:
    """Past any tail, and the same however they were stored."""
    file = TensorFile(path)
    return map(Digest.restored, file.appendix()) if file.has_appendix else map(_keeping(reader, tail), file)


def _keeping(reader: OutputReader, tail: Path | None) -> Callable[[Tensors], Tensors]:
    if tail is None:
        return reader.kept
    from toolchain.onnx_graph.runtime import Session  # a plugin's toolchain, lent to a device, may lack onnxruntime

    finish = Session(tail)
    return lambda outputs: outputs if isinstance(outputs, Digest) else reader.kept(finish(outputs))


def _digested_names(kept: Iterable[Tensors]) -> list[str]:
    with suppress(BuildError):  # a decoder that does not fit is for the gate to explain
        return [list(_record(each)) for each in kept][-1]
    return []


def _record(kept: Tensors) -> Tensors:
    return kept.record() if isinstance(kept, Digest) else {}
