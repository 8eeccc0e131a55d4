"""The steps that add a model's state to its samples, and that refuse a state which nobody carries."""

from toolchain.data.nodes import Part
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.records.contract import Contract
from toolchain.records.files import MODEL, SAMPLES, TAIL, TFLITE, ModelFiles
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE, TENSORFLOW
from toolchain.sources.nodes import Source
from toolchain.validate.state.requests import AddState, AddTfliteState, CheckState


def add_state_check(source: Source, imported: Node, samples: Node) -> Node:
    """Adds the step. `samples` are those that validate."""

    @source.graph.node(TaskId("state", source.name), imported=imported, samples=samples)
    def checked(imported: Result, samples: Result) -> Step | Result:
        if not Signature.load(imported.files).possible_states:
            return Result({})
        files = ModelFiles(imported.files).only(MODEL, Signature.FILE)
        return CheckState(model=files, samples=samples[SAMPLES], name=source.name).step(BASE)

    return checked


def add_float_state(source: Source, part: Part, *, imported: Node, contract: Node, samples: Node) -> Node:
    """Adds the node whose samples also hold the float model's state. Those of a model without any are handed on."""
    task = TaskId("state", source.name, part.name)

    @source.graph.node(task, imported=imported, contract=contract, samples=samples, indexed=part.node)
    def with_state(imported: Result, contract: Result, samples: Result, indexed: Result) -> Step | Result:
        if not Contract.load(contract.files).state_outputs:
            return Result(samples.files)
        model = ModelFiles({**imported.files, **contract.files})
        if MODEL in model:
            return AddState(
                model=model.only(MODEL, TAIL, Contract.FILE),
                samples=samples[SAMPLES],
                index=indexed[part.index],
                name=source.name,
            ).step(BASE)
        return AddTfliteState(
            model=model.only(TFLITE, Contract.FILE),
            samples=samples[SAMPLES],
            index=indexed[part.index],
            name=source.name,
        ).step(TENSORFLOW)

    return with_state
