"""The node that explains, for the report, where a model's variants differ from the float model."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from toolchain.config.release import Release
from toolchain.engine.graph import DIST, Node, Result, Step, TaskId, lineage
from toolchain.records.codec import Symbol
from toolchain.records.explanation import Galleries
from toolchain.records.files import CLASS_NAMES, MODEL, OUTPUTS, SAMPLES, TAIL, EvalFiles
from toolchain.records.score import Recovery
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.requests import FLOAT_MODEL, Explain
from toolchain.sources.environments import BASE


class _Wanted(NamedTuple):
    """A file that the explanation needs of a variant."""

    name: str  # in the request
    node: Node | None
    file: str  # its name in that node's result


def add_explanation(candidates: list[ReleaseCandidate], origin: Node, release: Release) -> Node:
    """Adds one node for all the variants of a model. It does not wait for their gates: a failed one needs it most."""
    subject = candidates[0].variant.subject
    explained = [each for each in candidates if not each.skipped or _runs_uncompiled(each)]
    wanted = [file for each in explained for file in _files_of(each)]
    is_calibrated = subject.calibration in lineage(each.made_from for each in candidates)

    @subject.graph.node(
        TaskId("explain", subject.name),
        data=subject.validation.files,
        samples=subject.validation.samples,
        calibration=subject.calibration if is_calibrated else None,
        origin=origin,
        made={each.node: each.node for each in wanted},
        tolerant=True,
    )
    def explanation(
        data: Result | None,
        samples: Result | None,
        calibration: Result | None,
        origin: Result | None,
        made: Mapping[Node | None, Result | None],
    ) -> Step | Result:
        files: dict[str, Path] = {}
        for each in wanted:
            result = made[each.node]
            if result and each.file in result.files:
                files[each.name] = result[each.file]
        if not (data and samples and files):
            return Result({})
        return Explain(
            variant=files,
            data=EvalFiles({name: path for name, path in data.files.items() if not name.startswith(EvalFiles.MASKS)}),
            samples=samples[SAMPLES],
            calibration=(calibration or samples)[SAMPLES],
            labels=origin.files.get(DIST + CLASS_NAMES) if origin else None,
            reading=subject.scoring.reading,
            difference=Symbol(subject.kind.difference),
            pictures=release.report_images is not False,
        ).step(BASE)

    @subject.graph.node(TaskId("gallery", subject.name), made=explanation)
    def galleries(made: Result) -> Result:
        """Asks for the galleries' file, which has it made here, since a shared cache lacks it."""
        if Galleries.FILE in made.files:
            made[Galleries.FILE].stat()
        return made

    return explanation


def _files_of(candidate: ReleaseCandidate) -> list[_Wanted]:
    """Lists what is needed of one variant. Of two files with one name, the later counts."""
    variant = candidate.variant
    folder = f"{variant.name}/"
    return [
        _Wanted(name=folder + FLOAT_MODEL, node=variant.subject.floats, file=MODEL),
        _Wanted(name=folder + MODEL, node=candidate.made_from, file=MODEL),
        _Wanted(name=folder + Recovery.FILE, node=candidate.made_from, file=Recovery.FILE),
        _Wanted(name=folder + TAIL, node=variant.model, file=TAIL),
        _Wanted(name=folder + TAIL, node=_built(candidate), file=TAIL),
        _Wanted(name=folder + OUTPUTS, node=variant.outputs, file=OUTPUTS),
    ]


def _built(candidate: ReleaseCandidate) -> Node | None:
    """Returns the compiling step, if the outputs are those of its work. It may have made a tail of its own."""
    compiled = candidate.variant.compiled
    return compiled if compiled in candidate.variant.outputs.needs else None


def _runs_uncompiled(candidate: ReleaseCandidate) -> bool:
    return candidate.uncompiled_gate is not None and candidate.variant.outputs in candidate.uncompiled_gate.needs
