"""The step that adds to a model's contract what only the values of its output picture tell."""

from pathlib import Path

from toolchain.data.nodes import Part
from toolchain.data.usercode import code_files
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.kinds.base import installed_kinds
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.files import MODEL, SAMPLES, TAIL, EvalFiles
from toolchain.sources.environments import BASE
from toolchain.sources.nodes import Source
from toolchain.validate.model import reading_for
from toolchain.validate.requests import FindLevels


def add_levels(
    source: Source, root: Path, *, imported: Node, contract: Node, part: Part, samples: Node, labels: Node | None
) -> Node:
    """Returns the node with the final contract. For a task without `levels`, that is `contract` itself."""
    model = source.model
    finder = installed_kinds()[model.task].levels
    if finder is None or (model.metric and not model.decoder):
        return contract

    @source.graph.node(
        TaskId("levels", source.name),
        imported=imported,
        contract=contract,
        samples=samples,
        indexed=part.node,
        labels=labels,
        targets=part.data.label_files if labels else None,
    )
    def levels(
        imported: Result,
        contract: Result,
        samples: Result,
        indexed: Result,
        labels: Result | None,
        targets: Result | None,
    ) -> Step | Result:
        if MODEL not in imported.files:  # nothing will be quantized, and the reader finds the range by itself
            return Result(dict(contract.files))
        data = EvalFiles({**imported.files, **contract.files}).only(TAIL, Contract.FILE)
        data[DatasetIndex.FILE] = indexed[part.index]
        data |= {data.CODE + name: path for name, path in code_files(root, model.decoder).items()}
        if labels and targets:
            data[Labels.FILE] = labels[Labels.FILE]
            data |= {data.MASKS + name: targets[name] for name in Labels.load(labels.files).labels}
        return FindLevels(
            model=imported[MODEL],
            data=data,
            samples=samples[SAMPLES],
            reading=reading_for(source.name, model, root),
            finder=Symbol(finder),
        ).step(BASE)

    return levels
