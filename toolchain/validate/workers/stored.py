"""A model's outputs for a dataset, as they are stored. Large ones are digested as they come."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.data.workers.pieces import by_sample
from toolchain.data.workers.tensor_file import Cut, Section, TensorFile, write_tensors
from toolchain.errors import BuildError
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.finals import Finals
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.records.contract import Contract
from toolchain.records.files import OUTPUTS, TAIL
from toolchain.validate.requests import Storing

WHOLE_PIECES = 32  # rows that are stored beside the digests where pictures are cut, so that they make up a few


def store_outputs(
    out: Path,
    request: Storing,
    names: list[str],
    count: int,
    outputs: Iterable[Tensors],
    cuts: Sequence[Cut] | None = None,
) -> None:
    """Past the first few, `outputs` may be digests already. A reference is given the `cuts` of its samples."""
    rest = iter(outputs)
    first: list[Tensors] = []
    if request.reading and request.reading.digests:
        contract = Contract.load(request.read_with)
        first = list(islice(rest, _whole_rows(request, contract)))
        if count > len(first):
            kept = _keeping(reader_for(contract, {}, request.reading), request.read_with.get(TAIL))
            if fields := _digested_names(map(kept, first)):
                records = (_record(kept(each)) for each in chain(first, rest))
                write_tensors(out / OUTPUTS, names, len(first), first, Section(fields, count, records), cuts=cuts)
                return
    write_tensors(out / OUTPUTS, names, count, chain(first, rest), cuts=cuts)


def _whole_rows(request: Storing, contract: Contract) -> int:
    is_cut = contract.picture is not None and contract.picture.overlap is not None
    return max(request.whole, WHOLE_PIECES) if is_cut else request.whole


def as_stored(path: Path) -> Iterator[Tensors]:
    """Each sample's outputs, or its digest where only that was kept."""
    file = TensorFile(path)
    return chain(file, map(Digest.restored, islice(file.appendix(), len(file), None)) if file.has_appendix else ())


def read_outputs(path: Path, tail: Path | None, reader: OutputReader, *, like: Path) -> Iterator[Tensors]:
    """Gives each sample's outputs, past any tail, and the same however they were stored.

    `like` is the samples' file or their reference, which tells what rows are pieces of one sample.
    """
    file = TensorFile(path)
    rows = map(Digest.restored, file.appendix()) if file.has_appendix else map(_keeping(reader, tail), file)
    return by_sample(rows, TensorFile(like).cuts)


def _keeping(reader: OutputReader, tail: Path | None) -> Callable[[Tensors], Tensors]:
    if tail is None:
        return reader.kept
    from toolchain.onnx_graph.runtime import Session  # a plugin's toolchain, lent to a device, may lack onnxruntime

    finish = Session(tail)
    graph = tail.read_bytes()

    def kept(outputs: Tensors) -> Tensors:
        if isinstance(outputs, Digest):
            return outputs
        return reader.kept(Finals(finish(outputs), given=outputs, tail=graph))

    return kept


def _digested_names(kept: Iterable[Tensors]) -> list[str]:
    with suppress(BuildError):  # a decoder that does not fit is for the gate to explain
        return [list(_record(each)) for each in kept][-1]
    return []


def _record(kept: Tensors) -> Tensors:
    return kept.record() if isinstance(kept, Digest) else {}
