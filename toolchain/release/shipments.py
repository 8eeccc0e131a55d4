"""Which models and pipelines go into which bundle."""

from collections.abc import Sequence
from dataclasses import field

from toolchain.records.frozen import Frozen
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.pipelines import PipelineCandidate


class Shipment(Frozen, kw_only=True):
    """What one bundle holds, if all passes."""

    target: str
    variant: str
    models: dict[str, ReleaseCandidate] = field(default_factory=dict)
    pipelines: list[PipelineCandidate] = field(default_factory=list)


def shipments_of(candidates: Sequence[ReleaseCandidate], pipelines: Sequence[PipelineCandidate]) -> list[Shipment]:
    """Gives a model the bundle of its variant, and a stage the bundles of its pipelines."""
    shipments: dict[str, Shipment] = {}

    def shipment(target: str, variant: str) -> Shipment:
        return shipments.setdefault(variant, Shipment(target=target, variant=variant))

    for candidate in candidates:
        for variant in _bundles_of(candidate, pipelines):
            shipment(candidate.target, variant).models[candidate.model] = candidate
    for pipeline in pipelines:
        if not pipeline.skipped:
            shipment(pipeline.target, pipeline.variant).pipelines.append(pipeline)
    return list(shipments.values())


def _bundles_of(candidate: ReleaseCandidate, pipelines: Sequence[PipelineCandidate]) -> list[str]:
    """Names the variants whose bundles hold this candidate."""
    own = [each for each in pipelines if each.stages.get(candidate.model) is candidate]
    if own:
        return [each.variant for each in own if not each.skipped]
    if candidate.skipped:
        return []
    return [candidate.variant.name]
