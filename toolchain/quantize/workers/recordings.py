"""Divides recordings among the uses of the calibration samples.

Neighbouring rows are alike, so whole recordings are held apart. They have far more rows than can be run for every
trial, so each use gets some, as many as the model's size allows. Those of a model with state are long runs of
consecutive rows, along which its errors add up.
"""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.onnx_graph.cost import macs_of
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index, with_shapes
from toolchain.onnx_graph.rewrites.recurrent import unrolled
from toolchain.records.contract import Contract

FEWEST_GROUPS = 12  # fewer recordings are each cut into stretches, which then count as recordings of their own

# A small model gets as many rows in place of one picture as take this much work, in multiply-adds.
WORK_PER_SAMPLE = 1e8
WORK_PER_NODE = 2e4  # what it costs to run a node at all
MOST_ROWS_PER_SAMPLE = 128

# How many samples' worth of rows each use gets.
SAMPLES_APART = 32
SAMPLES_OBSERVED = 48
SAMPLES_FITTED = 256
MOST_ROWS_OBSERVED = 768  # statistics take long for each row, however small it is
MOST_ROWS_FITTED = 2048

SHORTEST_RUN = 16
LONGEST_RUN = 256
FEWEST_RUNS = 4

Groups = Sequence[Sequence[range]]  # for each group, the stretches of rows that belong to it


@dataclass(frozen=True, kw_only=True)
class RecordedSamples:
    """The `Samples` of a model that takes recordings."""

    feed: Feed
    fitting_groups: Groups
    groups_apart: Groups
    rows_per_sample: int
    seed: int

    @property
    def fitting(self) -> Feed:
        return self._single_rows(min(SAMPLES_FITTED * self.rows_per_sample, MOST_ROWS_FITTED))

    @property
    def observed(self) -> Feed:
        return self._single_rows(min(SAMPLES_OBSERVED * self.rows_per_sample, MOST_ROWS_OBSERVED))

    @property
    def apart(self) -> Feed:
        return self._for_a_loss(self.groups_apart, SAMPLES_APART)

    def choosing(self, count: int) -> Feed:
        return self._for_a_loss(self.fitting_groups, count)

    def evidence_of(self, feed: Feed) -> list[int]:
        groups = enumerate([*self.fitting_groups, *self.groups_apart])
        group_of = {row: number for number, stretches in groups for rows in stretches for row in rows}
        numbers: dict[int, int] = {}
        return [numbers.setdefault(group_of[row], len(numbers)) for row in sorted(feed.rows)]

    def _single_rows(self, count: int) -> Feed:
        return self._runs(self.fitting_groups, length=1, rows=count)

    def _for_a_loss(self, groups: Groups, samples: int) -> Feed:
        rows = samples * self.rows_per_sample
        if not self.feed.contract.state_outputs:
            return self._runs(groups, length=1, rows=rows)
        length = min(max(2 * self.rows_per_sample, SHORTEST_RUN), LONGEST_RUN)
        return self._runs(groups, length=length, rows=max(rows, FEWEST_RUNS * length))

    def _runs(self, groups: Groups, *, length: int, rows: int) -> Feed:
        """Takes runs of up to `length` rows at random, from each group in turn, until there are so many `rows`."""
        rng = random.Random(self.seed)
        by_group = []
        for stretches in groups:
            runs = [stretch[at : at + length] for stretch in stretches for at in range(0, len(stretch), length)]
            by_group.append(sorted(runs, key=lambda _: rng.random()))
        taken: list[int] = []
        for run in (run for turn in zip_longest(*by_group) for run in turn if run):
            if len(taken) >= rows:
                break
            taken += run
        return self.feed.only(taken)


def split_recordings(samples: Path, contract: Contract, *, seed: int, model: Path) -> RecordedSamples | None:
    """Holds a seeded quarter of the recordings apart, each with its copies. Gives None if they are too few."""
    rng = random.Random(seed)
    groups = sorted(_groups_of(TensorFile(samples)).values(), key=lambda _: rng.random())
    if len(groups) < FEWEST_GROUPS:
        return None
    count = len(groups) // 4
    return RecordedSamples(
        feed=Feed(samples, contract),
        fitting_groups=groups[count:],
        groups_apart=groups[:count],
        rows_per_sample=_rows_per_sample(model),
        seed=seed,
    )


def _groups_of(stored: TensorFile) -> Mapping[tuple[int, int], list[range]]:
    """Gives the rows of each group. Where recordings must be cut, a group is the same stretch of all its copies."""
    for pieces in range(1, FEWEST_GROUPS + 1):
        groups = defaultdict(list)
        for rows in stored.streams:
            for piece in range(pieces):
                stretch = rows[piece * len(rows) // pieces : (piece + 1) * len(rows) // pieces]
                if stretch:
                    groups[stored.groups[rows.start], piece].append(stretch)
        if len(groups) >= FEWEST_GROUPS:
            break
    return groups


def _rows_per_sample(model: Path) -> int:
    graph = unrolled(with_shapes(read_model(model))).graph
    index = Index(graph)
    work = sum(macs_of(node, index) + WORK_PER_NODE for node in graph.node)
    return min(max(round(WORK_PER_SAMPLE / work), 1), MOST_ROWS_PER_SAMPLE)
