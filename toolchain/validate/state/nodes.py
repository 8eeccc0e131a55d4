"""The step that refuses to judge a streaming model on samples that all have one state."""

from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.records.files import MODEL, SAMPLES, ModelFiles
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.sources.nodes import Source
from toolchain.validate.state.requests import CheckState


def add_state_check(source: Source, imported: Node, samples: Node) -> Node:
    """Adds the step. `samples` are those that validate."""

    @source.graph.node(TaskId("state", source.name), imported=imported, samples=samples)
    def checked(imported: Result, samples: Result) -> Step | Result:
        if not Signature.load(imported.files).possible_states:
            return Result({})
        files = ModelFiles(imported.files).only(MODEL, Signature.FILE)
        return CheckState(model=files, samples=samples[SAMPLES], name=source.name).step(BASE)

    return checked
