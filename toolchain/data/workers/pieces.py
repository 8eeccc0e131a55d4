"""A sample whose picture was cut into several runs of the network. Files of tensors have a row for each run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.tensor_file import Cut


class Pieces(dict[str, Array]):
    """The inputs or outputs of one picture's runs. As a dict, it has them one after another along the first axis."""

    def __init__(self, runs: Sequence[Tensors], size: tuple[int, int]) -> None:
        super().__init__({name: _stacked([each[name] for each in runs]) for name in runs[0]})
        self.runs = runs
        self.size = size  # the picture's width and height


def by_sample(rows: Iterable[Tensors], cuts: Sequence[Cut] | None) -> Iterator[Tensors]:
    """Yields one item for each sample, as far as the rows reach. Without `cuts`, each row is a sample."""
    rest = iter(rows)
    if cuts is None:
        yield from rest
        return
    for cut in cuts:
        runs = list(islice(rest, cut.runs))
        if len(runs) < cut.runs:
            return
        yield Pieces(runs, (cut.width, cut.height))


def runs_of(sample: Tensors) -> Sequence[Tensors]:
    """Returns a sample's tensors for each run of the network."""
    return sample.runs if isinstance(sample, Pieces) else [sample]


def by_run(samples: Iterable[Tensors]) -> Iterator[Tensors]:
    """Yields the rows that `by_sample` made these samples of."""
    return (run for each in samples for run in runs_of(each))


def _stacked(arrays: list[Array]) -> Array:
    if len(arrays) == 1:
        return arrays[0]
    if arrays[0].ndim == 0 or len({each.shape[1:] for each in arrays}) > 1:  # a graph that decodes has any length
        return np.concatenate(arrays, axis=None)
    return np.concatenate(arrays)
