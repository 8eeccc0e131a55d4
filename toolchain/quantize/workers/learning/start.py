"""Where learning starts: ranges that stop at saturation, and channels evened out as far as that pays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from onnx import NodeProto
from torch import Tensor

from toolchain.onnx_graph.heads import answers
from toolchain.onnx_graph.index import Index
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.gates import gated_tensors, live_span, opened
from toolchain.quantize.workers.grids import Range
from toolchain.quantize.workers.groups import Group, groups_of
from toolchain.quantize.workers.learning.survey import Channels

LEAST_LOGARITHM = -6.0  # of a share
SLACK = 0.25  # more noise than the least, which buys the channels that matter little some room for unseen images
WORTH_OPENING = 0.03  # of the noise that is left with every gate open
FITTING_STEPS, SHARPNESS = 40, 8


@dataclass(frozen=True)
class Start:
    candidate: Candidate  # its ranges are for the tensors once they are divided by their shares
    shares: dict[Group, Tensor]
    channels: Mapping[str, Channels]
    pinned: frozenset[str]  # tensors whose ranges are not to be learned


def start_from(candidate: Candidate, surveyed: Mapping[str, Channels], most_gates: int) -> Start:
    graph, index = candidate.floats.graph, Index(candidate.floats.graph)
    channels = {name: _within(each, live_span(name, index)) for name, each in surveyed.items()}
    pinned = frozenset(answers(graph) | {each.name for each in graph.input})
    gates = _gates_worth_opening(candidate, channels, pinned)[:most_gates]
    result = opened(candidate, gates)

    ranges, after = {name: grid.range for name, grid in result.encodings.grids.items()}, Index(result.floats.graph)
    for name, (low, high) in ranges.items():
        floor, ceiling = live_span(name, after)
        ranges[name] = max(low, floor), min(high, ceiling)
    shares = _all_shares(result, channels, pinned)
    for group, each in shares.items():
        ranges |= {name: _span(channels[name], each) for name in group}
    channels |= {f"{x}/true": channels[x] for x in gates}
    return Start(result.with_ranges(ranges), shares, channels, pinned)


def noise(channels: Channels, shares: Tensor | float = 1.0) -> float:
    """The outputs' relative squared error from rounding this tensor, to first order."""
    low, high = _span(channels, shares)
    return float(((high - low) / 255) ** 2 / 12 * (channels.sensitivity * shares**2).sum())


def _gates_worth_opening(candidate: Candidate, channels: Mapping[str, Channels], pinned: frozenset[str]) -> list[str]:
    """The best first."""
    gated = gated_tensors(candidate.floats.graph)
    rounded = [name for name in candidate.encodings.rounded if name in channels]
    gains, left = {}, sum(noise(channels[name]) for name in rounded)
    for group, shares in _all_shares(opened(candidate, gated), channels, pinned).items():
        gain = sum(noise(channels[name]) - noise(channels[name], shares) for name in group if name in rounded)
        left -= gain
        if len(gates := [name for name in group if name in gated]) == 1:  # a sum of several would need them all
            gains[gates[0]] = gain
    return sorted((x for x in gains if gains[x] > WORTH_OPENING * left), key=lambda x: -gains[x])


def _all_shares(candidate: Candidate, channels: Mapping[str, Channels], pinned: frozenset[str]) -> dict[Group, Tensor]:
    index, rounded, found = Index(candidate.floats.graph), candidate.encodings.rounded, {}
    for group in groups_of(candidate.floats.graph):
        if pinned.isdisjoint(group) and channels.keys() >= set(group) and not rounded.keys().isdisjoint(group):
            found[group] = _shares([channels[name] for name in group if name in rounded])
            for name in group:  # no channel may grow past the ceiling of a ReLU6
                found[group] = found[group].maximum(channels[name].high / _ceiling(index.producer[name], index))
    return found


def _ceiling(node: NodeProto, index: Index) -> float:
    ceiling = index.constant(node.input[2]) if node.op_type == "Clip" and len(node.input) > 2 else None
    return torch.inf if ceiling is None else max(float(ceiling.item()), 1e-20)


def _shares(members: list[Channels]) -> Tensor:
    """Those with the least noise in all members together. The problem is convex in their logarithms."""
    depth = torch.stack([-each.low for each in members]).clamp(min=1e-20).log()
    height = torch.stack([each.high for each in members]).clamp(min=1e-20).log()
    sensitivity = torch.stack([each.sensitivity for each in members]).double()

    def noises(logarithms: Tensor) -> Tensor:
        """Of each channel. The soft maximum lets all channels near a range's end feel it."""
        ends = (((side - logarithms) * SHARPNESS).logsumexp(1).div(SHARPNESS).exp() for side in (depth, height))
        return torch.add(*ends).double().square() @ sensitivity * (2 * logarithms).exp()

    reach = torch.maximum(depth, height)
    logarithms = (reach - reach.amax(1, keepdim=True)).amax(0).clamp(min=LEAST_LOGARITHM).requires_grad_()
    optimiser = torch.optim.Adam([logarithms], betas=(0.7, 0.9))
    for rate in torch.linspace(0.3, 0.01, FITTING_STEPS).tolist():
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        (noises(logarithms).sum() + 1e-30).log().backward()
        optimiser.step()
        logarithms.data.sub_(logarithms.data.max()).clamp_(min=LEAST_LOGARITHM)

    found = noises(logarithms).detach() + 1e-30
    room = (SLACK * found.mean() / found).sqrt().clamp(min=1).float()
    return (logarithms.detach().exp() * room).clamp(max=1)


def _span(channels: Channels, shares: Tensor | float) -> Range:
    return min(float((channels.low / shares).min()), 0.0), max(float((channels.high / shares).max()), 0.0)


def _within(channels: Channels, span: Range) -> Channels:
    return replace(channels, low=channels.low.clamp(*span), high=channels.high.clamp(*span))
