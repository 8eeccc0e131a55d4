"""The node that divides a model's datasets so that no picture both validates and calibrates."""

from collections.abc import Mapping

from toolchain.data.nodes import Part, SampleSource
from toolchain.data.pictures.requests import VALIDATION, KeepApart
from toolchain.engine.graph import Graph, Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.sources.environments import BASE


def kept_apart(
    graph: Graph,
    task: TaskId,
    datasets: Mapping[str, SampleSource],
    *,
    after: Node | None = None,
    has_clips: bool = False,
) -> dict[str, Part]:
    """Returns the part of each use's dataset that is left to it. Without a validation set, one is held apart."""

    def plan(indexed: Mapping[str, Result], files: Mapping[str, Result]) -> Step:
        indexes = {use: data.whole.read(indexed[use]) for use, data in datasets.items()}
        for use, data in datasets.items():
            if has_clips and indexes[use].image_files:
                _refuse_broken_clips(data)
        return KeepApart(
            indexes={use: indexed[use][data.whole.index] for use, data in datasets.items()},
            images={
                f"{use}/{each.file}": files[use][each.file]
                for use, index in indexes.items()
                for each in index.image_files
            },
            sounds={
                f"{use}/{each.file}": files[use][each.file]
                for use, index in indexes.items()
                for each in index.sound_files
            },
            datasets={use: data.name for use, data in datasets.items()},
            has_clips=has_clips,
        ).step(BASE)

    node = graph.node(
        task,
        indexed={use: data.whole.node for use, data in datasets.items()},
        files={use: data.files for use, data in datasets.items()},
        after=(after,) if after else (),
        preflight=all(data.whole.node.preflight for data in datasets.values()),
    )(plan)

    uses = dict(datasets)
    uses.setdefault(VALIDATION, next(iter(datasets.values())))
    parts = {}
    for use, data in uses.items():
        has_other_uses = sum(each is data for each in uses.values()) > 1
        name = f"{data.whole.name}/{use}" if has_other_uses else data.whole.name
        parts[use] = Part(data=data, name=name, node=node, index=f"{use}.json", use=use)
    return parts


def _refuse_broken_clips(data: SampleSource) -> None:
    for key, value in {"limit": data.settings.limit, "crops": data.settings.crops}.items():
        if value:
            raise BuildError(
                f"models.toml: datasets.{data.name}.{key} would break up the clips that a model with state is fed.",
                "Remove it. To use fewer clips, name a list of their frames as `source`.",
            )
