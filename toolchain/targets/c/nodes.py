"""Adds the check that a model's tail can run in C, for a chip that has no Python."""

from toolchain.engine.graph import Node, Result, Step
from toolchain.records.contract import Contract
from toolchain.records.files import REFERENCE, TAIL, EvalFiles, FileSet
from toolchain.records.objections import Objections
from toolchain.sources.environments import BASE
from toolchain.targets.c.requests import CheckTail
from toolchain.validate.model import ModelGraph


def add_tail_check(subject: ModelGraph, *, chip: str, model: Node, compiled: Node, earlier: Node | None = None) -> Node:
    """Adds the node for a variant's `objections`. It hands on those of an `earlier` check too."""

    @subject.graph.node(
        compiled.task.at("tail"),
        model=model,
        compiled=compiled,
        data=subject.validation.files,
        earlier=earlier,
    )
    def checked(model: Result, compiled: Result, data: Result, earlier: Result | None) -> Step | Result:
        objections = FileSet(earlier.files if earlier else {}).only(Objections.FILE)
        # A compiler may have left more to the host than the model that it was given did.
        tail = compiled.files.get(TAIL) or model.files.get(TAIL)
        if tail is None:
            return Result(objections)
        request = CheckTail(
            name=subject.name,
            chip=chip,
            tail=tail,
            data=EvalFiles(data.files).only(Contract.FILE, TAIL, REFERENCE),
            reading=subject.scoring.reading,
            earlier=objections,
        )
        return request.step(BASE)

    return checked
