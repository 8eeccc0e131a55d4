"""The node that gives a part's recordings their gains and excerpts."""

from dataclasses import replace

from toolchain.data.nodes import Part
from toolchain.data.requests import PlanPlayback
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Graph, Node, Result, TaskId, Work
from toolchain.records.contract import Contract
from toolchain.records.source import Signature


def add_playback(graph: Graph, model: str, part: Part, *, use: str, imported: Node, contract: Node) -> Part:
    """Returns the part as a model hears it. For a model that takes no sound, its samples stay as they are."""

    @graph.node(TaskId("playback", model, part.name), indexed=part.node, imported=imported, contract=contract)
    def playback(indexed: Result, imported: Result, contract: Result) -> Work:
        if Contract.load(contract.files).sound is None:
            return Result(indexed.files)
        return PlanPlayback(
            index=indexed[part.index],
            name=part.index,
            use=use,
            contract=contract[Contract.FILE],
            macs=Signature.load(imported.files).macs,
        ).step(HOST)

    return replace(part, node=playback)
