"""Keeps what a text model says of the padding out of every comparison."""

from collections.abc import Iterable, Iterator

from toolchain.board.arrays import Tensors
from toolchain.board.text import Padding
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.data.workers.token_entries import token_entries
from toolchain.kinds.workers.digest import Digest
from toolchain.records.files import EvalFiles


def without_padding(outputs: Iterable[Tensors], data: EvalFiles) -> Iterator[Tensors]:
    """Yields the outputs for each of a dataset's rows, with the real tokens' values in place of the padding's."""
    if data.TOKENS not in data:
        yield from outputs
        return
    padding = Padding(token_entries(data.contract.inputs))
    for each, sample in zip(outputs, TensorFile(data[data.TOKENS]), strict=False):
        yield each if isinstance(each, Digest) else padding.hidden_in(each, sample)
