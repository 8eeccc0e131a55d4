from collections.abc import Mapping

from toolchain.engine.graph import Asking, Node, Result, Step, TaskId, lineage
from toolchain.quantize.nodes import STAGES
from toolchain.records.source import SourceInfo
from toolchain.release.candidate import ReleaseCandidate
from toolchain.sources.environments import BASE
from toolchain.sources.nodes import CONVERTERS


def add_toolchains(candidate: ReleaseCandidate) -> Node:
    """Hands on the lock of each toolchain that made the compiled file: under locked/, or replaced/ by the user's own.

    Only a step knows its toolchain, so the quantizer's and the target's nodes are planned again.
    """
    subject = candidate.variant.subject
    steps = lineage([candidate.variant.compiled])
    own = [each for each in steps if each.task.stage in STAGES or candidate.target in each.task.path[:-1]]
    task, identified = TaskId("toolchains", candidate.model, candidate.variant.name), subject.source.identified
    needs, after = {need: need for node in own for need in node.needs}, (candidate.variant.compiled,)

    @subject.graph.node(task, identified=identified, given=needs, after=after)
    def used(identified: Result, given: Mapping[Node, Result]) -> Asking[Result]:
        converter = CONVERTERS.get(SourceInfo.load(identified.files).format)
        environments = [converter[1], BASE] if converter else [BASE]
        for node in own:
            work = yield from node.worked_out(given)
            if isinstance(work, Step):
                environments.append(work.environment)
        locks = ((each.name, "replaced" if each.own_python else "locked", each.lock) for each in environments)
        return Result({f"{folder}/{name}": lock for name, folder, lock in locks if lock})

    return used
