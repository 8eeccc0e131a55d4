"""Runs a variant and its float model on other samples than the validation set's, by the same steps."""

from collections.abc import Mapping
from functools import partial

from toolchain.data.nodes import Data
from toolchain.data.pictures.nodes import kept_apart
from toolchain.data.pictures.requests import VALIDATION
from toolchain.engine.files import under
from toolchain.engine.graph import DIST, Asking, Node, Result, Step, TaskId, lineage
from toolchain.errors import BuildError
from toolchain.pipelines.runs import Run, in_folders
from toolchain.records.artifact import RunInfo
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, Texts
from toolchain.records.files import CLASS_NAMES, OUTPUTS, REFERENCE, SAMPLES, TAIL, EvalFiles, FileSet, ModelFiles
from toolchain.records.reading import Decoding
from toolchain.records.tokens import TOKENIZER
from toolchain.release.nodes import ReleaseNodes
from toolchain.release.pipelines import PipelineCandidate
from toolchain.release.requests import Show, ShowPipeline
from toolchain.sources.environments import BASE
from toolchain.targets.base import Variant
from toolchain.validate.other_samples import on_other_samples
from toolchain.validate.state.nodes import add_float_state

STAGE = "run"


def showing(variant: Variant, given: Data, release: ReleaseNodes, *, contract: Contract, min_score: float) -> Node:
    """Gives a node with ShownSamples and pictures/."""
    subject = variant.subject
    part = given.whole
    if contract.picture and contract.state_outputs:  # the images of each folder are then the frames of a clip
        part = kept_apart(subject.graph, TaskId(STAGE, "clips"), {VALIDATION: given}, has_clips=True)[VALIDATION]
    samples = given.add_samples(subject.name, subject.contract, part)
    samples = add_float_state(
        subject.source,
        part,
        imported=subject.imported,
        contract=subject.contract,
        samples=samples,
    )

    def plan(
        run: Result,
        floats: Result,
        fed: Result,
        data: Result,
        settled: Result,
        model: Result,
        built: Result | None,
        files: Result,
        checked: Result,
        indexed: Result,
        decoding: Result,
        origin: Result,
    ) -> Step:
        if OUTPUTS not in run.files:
            raise BuildError(f"Nothing here can run {variant.name}.", (RunInfo.find(run.files) or RunInfo()).note or "")
        index = part.read(indexed)
        judging = EvalFiles(data.files)
        return Show(
            image={each.file: files[each.file] for each in index.image_files},
            index=indexed[part.index],
            samples=fed[SAMPLES],
            texts=checked.files.get(Texts.FILE),
            tokenizer=settled.files.get(TOKENIZER),
            task=subject.model.task,
            run=FileSet({**model.files, **(built.files if built else {}), **run.files}).only(OUTPUTS, TAIL),
            reference=ModelFiles(judging.only(Contract.FILE, TAIL) | {REFERENCE: floats[OUTPUTS]}),
            decoding=Decoding.load(decoding.files),
            code=under(judging, judging.CODE),
            labels=origin.files.get(DIST + CLASS_NAMES),
            variant=variant.name,
            min_score=min_score,
        ).step(BASE)

    on_these = partial(on_other_samples, usual=subject.validation.samples, samples=samples, scope=(STAGE,))
    needs = {
        "run": on_these(variant.outputs, kept=[variant.compiled, variant.model]),
        "floats": on_these(subject.validation.reference, kept=[subject.loaded]),
        "fed": samples,
        "data": subject.validation.files,
        "settled": subject.contract,
        "model": variant.model,
        "built": variant.compiled if variant.compiled in lineage([variant.outputs]) else None,
        "files": given.files,
        "checked": given.whole.node,
        "indexed": part.node,
        "decoding": release.decodings[subject.name],
        "origin": release.origins[subject.name],
    }
    return Node(TaskId(STAGE, subject.name, variant.name), plan, named=needs)


def showing_pipeline(
    candidate: PipelineCandidate, variants: Mapping[str, Variant], images: Data, min_score: float
) -> Node:
    """Gives a node with ShownSamples and pictures/. `variants` has each stage's."""
    pipeline = candidate.built.pipeline
    chain = pipeline.chain
    samples = images.add_samples(chain.first, chain.stages[chain.first].subject.contract, images.whole)
    run = partial(Run, chain, pipeline.graph.aside(), pictures=images.whole, samples=samples)
    in_float = run(label=f"{STAGE}/float")
    as_built = run(label=f"{STAGE}/{candidate.variant}", variants=variants)

    def plan(indexed: Result, files: Result, origins: Mapping[str, Result]) -> Asking[Step]:
        floats = yield from in_float.ask(chain.names)
        built = yield from as_built.ask(chain.names)
        labels = {stage: each.files.get(DIST + CLASS_NAMES) for stage, each in origins.items()}
        return ShowPipeline(
            index=indexed[DatasetIndex.FILE],
            images={each.file: files[each.file] for each in DatasetIndex.load(indexed.files).samples},
            stages=chain.described(floats),
            floats=in_folders(floats),
            built=in_folders(built),
            class_names={stage: path for stage, path in labels.items() if path},
            variant=candidate.variant,
            min_score=min_score,
        ).step(BASE)

    return pipeline.graph.aside().node(
        TaskId(STAGE, candidate.name, candidate.variant),
        indexed=images.whole.node,
        files=images.files,
        origins={stage: chain.stages[stage].origin for stage in chain.names},
    )(plan)


def with_its_files(shown: Node) -> Node:
    """Hands on a result once all its files are here. A shared cache lacks them, and a pruned store may."""

    def plan(result: Result) -> Result:
        for path in result.files.values():
            path.stat()  # a file that a plan misses is made again
        return result

    return Node(TaskId(STAGE, "files"), plan, positional=(shown,))
