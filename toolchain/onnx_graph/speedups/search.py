"""Tries each rewrite for speed at each place in a graph, and keeps those that a target's cost model finds cheaper."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from onnx import ModelProto, NodeProto

from toolchain.onnx_graph.speedups.draft import Change, Draft
from toolchain.onnx_graph.speedups.gathering import gather_patches
from toolchain.onnx_graph.speedups.layouts import keep_channels_first
from toolchain.onnx_graph.speedups.linear_pairs import join_linear_pair
from toolchain.onnx_graph.speedups.packing import pack_pixels
from toolchain.onnx_graph.speedups.pools import chain_pools
from toolchain.onnx_graph.speedups.selections import read_whole
from toolchain.onnx_graph.speedups.space_to_depth import convolve_blocks
from toolchain.onnx_graph.speedups.splits import split_layer
from toolchain.onnx_graph.speedups.squeezes import shorten_squeeze
from toolchain.onnx_graph.speedups.subpixels import enlarge_last
from toolchain.onnx_graph.speedups.sums import fold_sum
from toolchain.onnx_graph.speedups.trial import Load, Price, Trial
from toolchain.onnx_graph.speedups.ungrouping import ungroup

Speedup = Callable[[NodeProto, Draft], Iterator[Change]]  # shown one node, it gives each way to change the graph there

# Each stage visits every node in turn. Its rewrites compete there, and the one that saves most is kept.
STAGES: Sequence[Sequence[Speedup]] = (
    [keep_channels_first, convolve_blocks, chain_pools, join_linear_pair],
    [pack_pixels],
    [ungroup, fold_sum],
    [split_layer, read_whole],  # after the sums, which read parts of a Split
    [gather_patches, enlarge_last],  # after packing, which widens kernels
    [shorten_squeeze],  # last, since it gains least for the traffic that it adds
)
LEAST_GAIN = 2e-4  # of the whole price
# A price is an estimate, while cycles and traffic are counts. So the rewrites together may add only so much to either.
MOST_GROWTH = 0.05
GROWTH_FOR_GAIN = 0.5  # They may also add at most this much for what they save: 1% more for a price that is 2% lower.


@dataclass(frozen=True)
class Applied:
    """A rewrite that was kept."""

    description: str  # passing this in `without` prevents the rewrite
    saved: float  # in the cost model's unit


@dataclass(frozen=True)
class SpedUp:
    """A faster model, and the rewrites that made it."""

    model: ModelProto  # the original itself, if nothing was applied
    applied: list[Applied]
    # For each tensor that only rearranges or selects the values of another, that other, which may be gone from `model`.
    # Its range holds for both. A convolution that copies is exact in int8 only if the two have one grid.
    sources: dict[str, str]


def sped_up(
    model: ModelProto,
    price: Price,
    *,
    protected: Set[str] = frozenset(),
    without: Set[str] = frozenset(),
) -> SpedUp:
    """Rewrites a float graph, which must have its shapes inferred and its nodes named, and is left as it is.

    `protected` names nodes that must stay as they are, and `without` describes rewrites that are not to be made.
    `price` is also asked about small parts of the graph.
    """
    search = _Search(model, price, protected=protected, without=without)
    for stage in STAGES:
        for name in list(search.graph.named):
            search.improve(name, stage)
    if not search.applied:
        return SpedUp(model=model, applied=[], sources={})
    written = {name for node in search.graph.nodes for name in node.output}
    sources = {name: source for name, source in search.sources.items() if name in written}
    return SpedUp(model=search.graph.model(), applied=search.applied, sources=sources)


class _Search:
    def __init__(self, model: ModelProto, price: Price, *, protected: Set[str], without: Set[str]) -> None:
        self.graph = Draft.from_model(model)
        self.applied: list[Applied] = []
        self.sources: dict[str, str] = {}
        self._price = price
        self._protected = protected
        self._without = without
        self._saved = Load(cost=0, cycles=0, read_bytes=0)

    def improve(self, name: str, speedups: Sequence[Speedup]) -> None:
        """Makes the best change at this node, if it is still there and any change pays."""
        node = self.graph.named.get(name)
        if node is None or node.domain:
            return
        changes = (change for speedup in speedups for change in speedup(node, self.graph))
        trials = (
            Trial(change=each, graph=self.graph, price=self._price)
            for each in changes
            if each.description not in self._without
        )
        best = max(filter(self._is_acceptable, trials), key=lambda trial: trial.saved.cost, default=None)
        if best is None:
            return
        self.graph = best.applied()
        self.applied.append(Applied(description=best.change.description, saved=best.saved.cost))
        self.sources |= {name: self.sources.get(source, source) for name, source in best.change.sources.items()}
        self._saved += best.saved

    def _is_acceptable(self, trial: Trial) -> bool:
        if trial.saved.cost <= 0:  # asked first, so that a graph with nothing to gain is never priced whole
            return False
        if trial.saved.cost < LEAST_GAIN * self._whole.cost or trial.touches(self._protected):
            return False
        saved = self._saved + trial.saved
        gain = saved.cost / self._whole.cost
        return saved.growth_of(self._whole) <= min(MOST_GROWTH, GROWTH_FOR_GAIN * gain)

    @cached_property
    def _whole(self) -> Load:
        return Load.total(self._price(self.graph.original.graph))
