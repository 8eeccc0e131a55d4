"""What the project says of each model and pipeline of a bundle, for the step that packs it."""

from toolchain.config.project import Project
from toolchain.config.schema import TargetOptions
from toolchain.engine.environments import Environment
from toolchain.engine.files import under
from toolchain.engine.graph import Result, lineage
from toolchain.records.codec import Json
from toolchain.records.contract import Contract
from toolchain.records.heads import CUSTOM
from toolchain.release.candidate import ReleaseCandidate
from toolchain.release.pipelines import PipelineCandidate
from toolchain.release.private_names import without_paths
from toolchain.release.requests import STAGES, Member, PipelineMember
from toolchain.sources.environments import BASE
from toolchain.targets.base import installed_targets


def member_of(candidate: ReleaseCandidate, passed: Result, project: Project) -> Member:
    """Describes a model that passed its gate."""
    variant = candidate.variant
    subject = variant.subject
    # The import also reads the calibration samples, but only to probe the model.
    own_steps = set(lineage([variant.compiled])) - set(lineage([subject.floats]))
    decoder_name = subject.model.decoder or Contract.load(passed.files).decoder
    if subject.model.decode.head:  # a family's words for its outputs may be untrue of a head that the user changed
        decoder = subject.kind.decoders.get(CUSTOM)
    else:
        decoder = subject.kind.decoders.get(decoder_name or "")
    options = target_settings(project.options[subject.name][candidate.target], variant.name)
    return Member(
        task=subject.model.task,
        decoder=decoder_name,
        output_format=decoder.outputs if decoder else None,
        options=without_paths(options, project.root),
        self_test=project.release[subject.name].self_test,
        calibrated=any(subject.calibration in step.needs for step in own_steps),
        warnings=passed.warnings,
        reading=subject.scoring.reading,
        runs_here=toolchain_that_runs(candidate) is BASE,
        has_loader=bool(subject.parts["validation"].data.settings.loader),
    )


def pipeline_member_of(candidate: PipelineCandidate, passed: Result) -> PipelineMember:
    """Describes a pipeline that passed its gate."""
    stored = {stage: Result(under(passed.files, f"{STAGES}{stage}/")) for stage in candidate.stages}
    return PipelineMember(
        stages=candidate.built.pipeline.chain.described(stored),
        runs_here=all(toolchain_that_runs(each) is BASE for each in candidate.stages.values()),
    )


def toolchain_that_runs(candidate: ReleaseCandidate) -> Environment | None:
    """Returns the toolchain in which the target's runtime runs this variant on this machine, if any does."""
    if not candidate.variant.native:
        return None
    return next(iter(installed_targets()[candidate.target].environments), BASE)


def target_settings(options: TargetOptions, variant: str) -> Json:
    """Returns the options that are not defaults, without paths, and without the lists that variants are made from."""

    def is_recorded(key: str, value: object) -> bool:
        if isinstance(value, list):
            names_the_variant = any(f"-{each}-" in f"{variant}-" for each in value)
            return key != "precision" and not names_the_variant
        return not (isinstance(value, str) and "/" in value)

    chosen = options.model_dump(mode="json", exclude_defaults=True, exclude={"device", "compiler", *options.UNRECORDED})
    return {key: value for key, value in chosen.items() if is_recorded(key, value)}
