"""A model's outputs for a dataset, as they are stored. Large ones are digested as they come."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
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
    *,
    recordings: Sequence[int] | None = None,
    has_own_state: bool = False,
) -> None:
    """Writes a model's outputs for `count` rows, as digests where they are large.

    Past the first few, `outputs` may be digests already. A reference is given its samples' `cuts` and `recordings`.
    `has_own_state` says that a `Carrier` has fed the model, without which a model with state is not judged.
    """
    write = partial(write_tensors, out / OUTPUTS, cuts=cuts, recordings=recordings, has_own_state=has_own_state)
    if not (request.reading and request.reading.digests):
        write(names, count, outputs)
        return

    contract = Contract.load(request.read_with)
    rest = iter(outputs)
    first = list(islice(rest, _whole_rows(request, contract)))
    every = chain(first, rest)
    if count > len(first):
        keep = _keeping(reader_for(contract, {}, request.reading), request.read_with.get(TAIL))
        if fields := _digested_names(map(keep, first)):
            digests = Section(names=fields, length=count, records=(_record(keep(each)) for each in every))
            write(names, len(first), first, appendix=digests)
            return
    write(names, count, every)


def _whole_rows(request: Storing, contract: Contract) -> int:
    is_cut = contract.picture is not None and contract.picture.overlap is not None
    return max(request.whole, WHOLE_PIECES) if is_cut else request.whole


def as_stored(path: Path) -> Iterator[Tensors]:
    """Yields each row's outputs, or its digest where only that was kept."""
    file = TensorFile(path)
    yield from file
    if file.has_appendix:
        yield from map(Digest.restored, islice(file.appendix(), len(file), None))


def read_outputs(path: Path, tail: Path | None, reader: OutputReader, *, like: Path) -> Iterator[Tensors]:
    """Gives each sample's outputs, past any tail, and the same however they were stored.

    `like` is the samples' file or their reference, which tells what rows are pieces of one sample.
    """
    file = TensorFile(path)
    cuts = TensorFile(like).cuts
    if file.has_appendix:
        return by_sample(map(Digest.restored, file.appendix()), cuts)
    return by_sample(map(_keeping(reader, tail), file), cuts)


def _keeping(reader: OutputReader, tail: Path | None) -> Callable[[Tensors], Tensors]:
    """Returns a function that runs the tail on a row's outputs, and keeps what scoring needs of the result."""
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
    """Returns the names of a digest's arrays. There are none where these outputs must be stored whole."""
    try:
        records = [_record(each) for each in kept]
    except BuildError:  # a decoder that does not fit is for the gate to explain
        return []
    return list(records[-1])


def _record(kept: Tensors) -> Tensors:
    return kept.record() if isinstance(kept, Digest) else {}
