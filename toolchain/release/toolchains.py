"""The node that tells which toolchains made a compiled file."""

from toolchain.engine.graph import Asking, Node, Result, Step, TaskId, lineage, work_of
from toolchain.records.source import SourceInfo
from toolchain.release.candidate import ReleaseCandidate
from toolchain.sources.environments import BASE
from toolchain.sources.nodes import CONVERTERS


def add_toolchains(candidate: ReleaseCandidate) -> Node:
    """Hands on the lock of each toolchain that made the compiled file: under locked/, or replaced/ by the user's own.

    Only a step knows its toolchain, so the quantizer's and the target's nodes are planned again.
    """
    subject = candidate.variant.subject
    task = TaskId("toolchains", candidate.model, candidate.variant.name)

    @subject.graph.node(task, identified=subject.source.identified, compiled=candidate.variant.compiled)
    def used(identified: Result, compiled: Result) -> Asking[Result]:
        converter = CONVERTERS.get(SourceInfo.load(identified.files).format)
        environments = [converter[1], BASE] if converter else [BASE]
        variant = yield from candidate.released()
        for node in lineage([variant.compiled]):
            is_calibrated = subject.calibration in node.needs
            is_the_targets = candidate.target in node.task.path[:-1]
            if is_calibrated or is_the_targets:
                work = yield from work_of(node)
                if isinstance(work, Step):
                    environments.append(work.environment)
        locks = {}
        for each in environments:
            folder = "replaced" if each.own_python else "locked"
            if each.lock:
                locks[f"{folder}/{each.name}"] = each.lock
        return Result(locks)

    return used
