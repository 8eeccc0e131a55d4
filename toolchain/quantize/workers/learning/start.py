"""Where learning starts: ranges that stop at saturation, and channels evened out as far as that pays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto

from toolchain.board.arrays import Array, Tensors
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.heads import answers
from toolchain.onnx_graph.index import Index, attribute
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.grids import Grid, Range, rounding_noise
from toolchain.quantize.workers.groups import RESHAPING, Group, groups_of
from toolchain.quantize.workers.learning.distributions import Channels, Distribution, distributions
from toolchain.quantize.workers.learning.divisors import best_divisors
from toolchain.quantize.workers.learning.excitation import enlarged_excitations
from toolchain.quantize.workers.learning.refit import HARD_SWISH, SILU, Problem, refitted
from toolchain.quantize.workers.learning.scaling import Scaling, scaled
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.quantize.workers.swishes import live_ends, live_span, swish_inputs, with_split_swishes, within

WORTH_TRYING = 0.02  # a swish's noise, against that of all the tensors that are not refitted
WORTH_KEEPING = 0.8  # a refit's error, against the noise without it
BORDER_WEIGHT = 0.2  # an error along the border is the same for every image, so most of its effect can be learned away
AFFINE = ("GlobalAveragePool", "AveragePool", "Identity", "Resize", *RESHAPING)


@dataclass(frozen=True, kw_only=True)
class Start:
    """The evened-out candidate whose layers are then fitted."""

    candidate: Candidate
    scalings: Mapping[str, Scaling]  # of the tensors that are no longer those of the float model
    channels: Mapping[str, Channels]  # as they are stored
    pinned: frozenset[str]  # tensors that must not be clipped
    mean_noise: float  # that the rounding of one tensor is expected to add to the outputs


def start_from(candidate: Candidate, surveyed: Mapping[str, Channels], feed: Iterable[Tensors]) -> Start:
    """Evens out the channels exactly where that is possible, and by a refit through the noisiest swishes."""
    equaliser = _Equaliser(candidate, surveyed)
    equaliser.enlarge_excitations()
    equaliser.even_out_groups()
    swishes = equaliser.noisy_swishes()
    found = distributions(candidate.floats, {x: surveyed[x] for x in swishes}, feed)
    for x, group in tracked(swishes.items(), "evening out channels", len(swishes)):
        equaliser.refit(group, x, found[x])
    return equaliser.start()


class _Equaliser:
    """The scalings that have been chosen so far, with the channels and the ranges that they give."""

    def __init__(self, candidate: Candidate, surveyed: Mapping[str, Channels]) -> None:
        graph = candidate.floats.graph
        self._candidate = candidate
        self._index = Index(graph)
        self._rounded = candidate.encodings.rounded
        self._pinned = frozenset(answers(graph) | {each.name for each in graph.input})
        self._scalings: dict[str, Scaling] = {}
        self._channels = {name: _live_part(each, name, self._index) for name, each in surveyed.items()}
        grids = candidate.encodings.grids
        self._ranges = {name: _saturated(grid, live_span(name, self._index)) for name, grid in grids.items()}

    def start(self) -> Start:
        candidate = self._candidate.with_graph(scaled(self._candidate.floats, self._scalings))
        candidate = replace(candidate.with_ranges(self._ranges), rescaled=True)
        return Start(
            candidate=candidate,
            scalings=self._scalings,
            channels=self._channels,
            pinned=self._pinned,
            mean_noise=self._mean_noise(),
        )

    def enlarge_excitations(self) -> None:
        """Enlarges the small channels of squeeze-and-excite, before the tensors that it joins are evened out."""
        for scalings in enlarged_excitations(self._candidate.floats.graph, self._channels):
            if self._pinned.isdisjoint(scalings):
                for name, scaling in scalings.items():
                    self._scale(name, scaling)

    def even_out_groups(self) -> None:
        """Evens out the groups in which that leaves the function as it is."""
        for group in filter(self._can_change, groups_of(self._candidate.floats.graph)):
            if all(self._passes_signs(name) for name in group):
                self._mirror(group)
            divisors = best_divisors([self._channels[name] for name in group if name in self._rounded])
            for name in group:  # no channel may grow past the ceiling of a ReLU6
                divisors = np.maximum(divisors, self._channels[name].high / self._ceiling(self._index.producer[name]))
            for name in group:
                self._scale(name, Scaling(divisor=divisors, offset=np.zeros_like(divisors)))

    def noisy_swishes(self) -> dict[str, Group]:
        """Picks the swishes that are worth refitting, each by its input and with the tensors that it scales."""
        swishes = self._whole_swishes()
        noises = {x: self._noise(group) for x, group in swishes.items()}
        rest = self._noise(self._rounded) - sum(noises.values())
        for x in sorted(noises, key=noises.__getitem__):
            if noises[x] <= WORTH_TRYING * rest:
                rest += noises[x]
                del swishes[x]
        return swishes

    def refit(self, group: Group, x: str, inputs: Distribution) -> None:
        """Refits the swish that reads x, if that leaves clearly less error than its rounding does now."""
        node = next(node for node in self._index.consumers[x] if node.op_type in ("Mul", "HardSwish"))
        activation = HARD_SWISH if node.op_type == "HardSwish" else SILU
        result = node.output[0]
        later = [name for name in group if name not in (x, result)]
        rounding_sensitivity = self._channels[result].sensitivity
        for name in later:
            narrowing = _width(_span(self._channels[name])) / (_width(_span(self._channels[result])) or 1)
            rounding_sensitivity = rounding_sensitivity + narrowing**2 * self._channels[name].sensitivity
        problem = Problem(
            activation=activation,
            inputs=inputs,
            sensitivity=self._channels[result].sensitivity,
            rounding_sensitivity=rounding_sensitivity,
            rounds_input=x in self._rounded,
            offset_cost=max(self._offset_cost(name) for name in (result, *later)),
        )
        refit = refitted(problem)
        if refit.error >= WORTH_KEEPING * self._noise(group):
            return
        self._scale(x, refit.before)
        self._ranges[x] = activation.floor, refit.ceiling
        for reader in self._index.consumers[x]:
            if reader.op_type == "Sigmoid":
                self._ranges[reader.output[0]] = 0.0, 1.0
        for name in (result, *later):
            self._scale(name, refit.after)
            self._ranges[name] = activation.lowest, min(self._ranges[name][1], refit.ceiling)

    def _mirror(self, group: Group) -> None:
        """Turns each channel's longer side upward, so that the channels' ranges overlap most."""
        members = [self._channels[name] for name in group if name in self._rounded]
        lean = sum(each.sensitivity * (each.high**2 - each.low**2) for each in members)
        signs = np.where(lean < 0, -1, 1).astype(np.float32)
        for name in group:
            self._scale(name, Scaling(divisor=signs, offset=np.zeros_like(signs)))

    def _passes_signs(self, name: str) -> bool:
        """Tells whether the node that writes a tensor would give its negative for negative inputs."""
        node = self._index.producer[name]
        return node.op_type in (*WEIGHTED, *AFFINE, "Add", "Sub", "Mul")

    def _whole_swishes(self) -> dict[str, Group]:
        """Finds the SiLUs and hard-swishes whose results can be scaled without any other layer's."""
        inputs = swish_inputs(self._candidate.floats.graph)
        found = {}
        all_split = with_split_swishes(self._candidate, inputs)
        for group in filter(self._can_change, groups_of(all_split.floats.graph)):
            first, *others = sorted(group, key=lambda name: name not in inputs)
            writers = [self._index.producer[name] for name in others]
            readers = [node.op_type for node in self._index.consumers[first]]
            passes_on = all(node.op_type in ("Mul", "HardSwish") or _is_affine(node) for node in writers)
            is_plain = passes_on and "HardSigmoid" not in readers
            if first in inputs and is_plain and all(name in self._rounded for name in others):
                found[first] = group
        return found

    def _offset_cost(self, name: str) -> float:
        """Tells how much of an offset in this tensor its readers' biases cannot cancel. Padding gets no offset."""
        costs = [0.0]
        for node in self._index.consumers[name]:
            if node.op_type == "Conv":
                sides = sum(size or 1 for size in self._index.shape(name)[2:])
                costs.append(min(1.0, BORDER_WEIGHT * sum(attribute(node, "pads", ())) / sides))
            elif node.op_type != "Gemm" and not _is_affine(node):
                costs.append(1.0)
        return max(costs)

    def _can_change(self, group: Group) -> bool:
        is_rounded = any(name in self._rounded for name in group)
        return is_rounded and self._pinned.isdisjoint(group) and self._channels.keys() >= set(group)

    def _ceiling(self, node: NodeProto) -> float:
        ceiling = self._index.constant(node.input[2]) if node.op_type == "Clip" and len(node.input) > 2 else None
        return np.inf if ceiling is None else max(float(ceiling.item()), 1e-20)

    def _noise(self, tensors: Iterable[str]) -> float:
        """Estimates the outputs' relative squared error from rounding these tensors."""
        total = 0.0
        for name in tensors:
            if name in self._rounded and name in self._channels:
                total += self._noise_of(name, self._channels[name].sensitivity)
        return total

    def _mean_noise(self) -> float:
        """Estimates what one rounding adds to the outputs, if its errors differ from pixel to pixel."""
        surveyed = [name for name in self._rounded if name in self._channels]
        return float(np.mean([self._noise_of(name, self._channels[name].to_noise) for name in surveyed]))

    def _noise_of(self, name: str, sensitivity: Array) -> float:
        """Estimates the outputs' error from one rounding, given how much they feel each of the tensor's channels."""
        width = _width(self._ranges[self._rounded[name].owner])
        return rounding_noise(width) * float(sensitivity.sum())

    def _scale(self, name: str, scaling: Scaling) -> None:
        true = self._channels[name]
        ends = scaling.stored(np.stack([true.low, true.high]))
        self._scalings[name] = self._scalings[name].then(scaling) if name in self._scalings else scaling
        self._channels[name] = Channels(
            low=ends.min(0),
            high=ends.max(0),
            mean=scaling.stored(true.mean),
            deviation=true.deviation / np.abs(scaling.divisor),
            to_noise=true.to_noise * scaling.divisor**2,
            to_shift=true.to_shift * scaling.divisor**2,
        )
        self._ranges[name] = _span(self._channels[name])


def _is_affine(node: NodeProto) -> bool:
    """Tells whether a node passes on an offset and a negative factor. A pool that pads does not."""
    return node.op_type in AFFINE and not any(attribute(node, "pads", ()))


def _span(channels: Channels) -> Range:
    return min(float(channels.low.min()), 0.0), max(float(channels.high.max()), 0.0)


def _saturated(grid: Grid, live: Range) -> Range:
    """Ends a grid's range where its readers saturate, also if it stops just short of that."""
    low, high = within(grid.range, live)
    if low - live[0] < grid.scale:
        low = live[0]
    return low, high


def _width(span: Range) -> float:
    return span[1] - span[0]


def _live_part(channels: Channels, name: str, index: Index) -> Channels:
    """Ends each channel where the tensor's readers saturate."""
    ends = live_ends(name, index)
    return replace(channels, low=channels.low.clip(*ends), high=channels.high.clip(*ends))
