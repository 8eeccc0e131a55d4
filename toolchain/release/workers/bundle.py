"""Packs one variant's models with all that describes and checks them. The same content gives the same bytes."""

import gzip
import json
import tarfile
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import copy_files, under
from toolchain.engine.keys.code import closure, source_of
from toolchain.engine.keys.hashes import sha256_of
from toolchain.engine.worker import tracked, warn
from toolchain.errors import BuildError, abbreviate
from toolchain.records.artifact import Artifact
from toolchain.records.codec import Files, Json
from toolchain.records.contract import Contract
from toolchain.records.files import OUTPUTS, EvalFiles
from toolchain.records.manifest import BundledModel, BundledPipeline, Manifest
from toolchain.records.packed import Packed
from toolchain.records.reading import Decoding
from toolchain.release.contents import MANIFEST, SUMS, checksum_lines
from toolchain.release.requests import Pack, PipelineMember, ShippedCode
from toolchain.release.workers.bom import bill_of_materials
from toolchain.release.workers.card import model_card
from toolchain.release.workers.manifest import listing, model_entry, public_validation
from toolchain.release.workers.packed_cases import judged_on
from toolchain.release.workers.packed_check import check_packed
from toolchain.release.workers.packed_pipeline import check_packed_pipeline
from toolchain.release.workers.packed_run import summary_of, unpacked
from toolchain.release.workers.provenance import provenance
from toolchain.release.workers.selftest_vectors import write_vectors
from toolchain.release.workers.tail import tail_steps, with_direct_head
from toolchain.release.workers.toolchains import Toolchain, toolchains_of

LAUNCHERS = ("selftest.py", "predict.py")
CODE = "_code"  # as the launchers have it. It is no package, so that nothing in it is imported by accident
# The modules that the launchers and the predictor load by name.
LOADED = ("toolchain.board.bundles", "toolchain.board.command_line", "toolchain.board.selftest", "toolchain.runtime")
PROVED_ON = 8  # validation samples, for a tail's steps


def pack(out: Path, request: Pack) -> str:
    """Writes the bundle, and checks that it gives the gate's answers."""
    members: dict[str, Path] = {}
    entries = []
    toolchains: dict[str, Toolchain] = {}
    placed: dict[tuple[str, str], str] = {}
    names = _releasable(request)
    pipelines = [_pipeline(name, request) for name, each in request.pipelines.items() if _is_whole(each, names)]
    for name in tracked(names, "packing", len(names)):
        entry, files = _model(name, request, placed=placed, pipelines=pipelines)
        entries.append(entry)
        toolchains |= {each.name: each for each in toolchains_of(under(request.facts, f"{name}/"))}
        members |= files

    manifest = Manifest(
        project=request.project,
        target=request.target,
        variant=request.variant,
        edgekiln=request.edgekiln,
        reproducible=all(each.reproducible for each in entries),
        models=entries,
        pipelines=pipelines or None,
    )
    general = {
        "README.md": _written("README.md", model_card(manifest, request)),
        **_board_code(request.script, entries),
        "bom.cdx.json": _written("bom.cdx.json", bill_of_materials(manifest, toolchains.values())),
    }
    general["provenance.json"] = _written("provenance.json", provenance(manifest, listing(members | general)))
    manifest = replace(manifest, files=listing(general))
    members = {MANIFEST: _written(MANIFEST, manifest.to_json()), **general, **members}
    members[SUMS] = _written(SUMS, checksum_lines({name: sha256_of(path) for name, path in members.items()}))

    stem = "-".join((request.project.name, request.project.version, request.variant))
    bundle = out / "dist" / f"{stem}.tar.gz"
    bundle.parent.mkdir()
    _archive(bundle, stem, members)
    folder = unpacked(bundle)
    check_packed(folder, entries, request)
    pipeline_names = [each.name for each in pipelines]
    for name in pipeline_names:
        check_packed_pipeline(folder, name, member=request.pipelines[name], facts=under(request.facts, f"{name}/"))
    (out / "models.json").write_text(json.dumps(names + pipeline_names))
    return summary_of(bundle)


def _model(
    name: str, request: Pack, *, placed: dict[tuple[str, str], str], pipelines: list[BundledPipeline]
) -> tuple[BundledModel, dict[str, Path]]:
    """Returns a model's entry, and its files by their paths.

    A file that holds several models is stored once. `placed` has the path of each, by its name and its hash.
    """
    own = under(request.shipped, f"{name}/")
    facts = under(request.facts, f"{name}/")
    about = request.models[name]
    paths = {file: f"{name}/{file}" for file in own}
    artifact = Artifact.load(facts)
    decoding = Decoding.load(facts)
    if artifact.host_tail:
        decoding = with_direct_head(decoding, own[artifact.host_tail], Contract.load(facts), about.reading)
    if artifact.holds:
        paths[artifact.file] = placed.setdefault((artifact.file, sha256_of(own[artifact.file])), paths[artifact.file])
    vectors = _written(f"{name}/selftest.npz", "")
    test = write_vectors(vectors, facts, name, about.self_test)
    files = {paths[file]: path for file, path in own.items()} | {test.file: vectors}
    entry = model_entry(name, about, facts=facts, own=own, paths=paths, self_test=test, decoding=decoding)
    entry = replace(entry, judged_on=judged_on(facts, has_loader=about.has_loader))

    if shipped := ShippedCode.find(facts):
        folder = f"{name}/{EvalFiles.CODE}"
        files |= {folder + file: facts[EvalFiles.CODE + file] for file in shipped.files}
        files |= {folder + file: _written(folder + file, text) for file, text in shipped.rewritten.items()}
        entry = replace(entry, decoding=replace(decoding, code=folder))
    samples = list(islice(TensorFile(facts[OUTPUTS]), PROVED_ON)) if OUTPUTS in facts else []
    if artifact.host_tail and (steps := tail_steps(own[artifact.host_tail], samples)):
        entry = replace(entry, host_steps=f"{name}/tail.json")
        files[f"{name}/tail.json"] = _written(f"{name}/tail.json", steps)
    if request.companion:
        packed = Packed(
            entry=entry,
            files=files,
            outputs=facts.get(OUTPUTS),
            sources=request.companion_sources,
            joins={each.name: each.joins[name] for each in pipelines if name in each.joins},
        )
        more = request.companion.load()(packed)
        entry = replace(entry, companion_note=more.pop(Packed.NOTE, None))
        files |= {f"{name}/{file}": _written(f"{name}/{file}", text) for file, text in more.items()}
    return replace(entry, files=listing(files)), files


def _pipeline(name: str, request: Pack) -> BundledPipeline:
    stages = request.pipelines[name].stages
    return BundledPipeline(
        name=name,
        stages=[each.name for each in stages],
        joins={each.name: each.join for each in stages if each.join},
        validation=public_validation(under(request.facts, f"{name}/")),
    )


def _releasable(request: Pack) -> list[str]:
    """Lists the models that may go. One that is held back may hold back others in turn."""
    kept = list(request.models)
    while problems := {name: problem for name in kept if (problem := _why_held_back(name, kept, request))}:
        kept = [name for name in kept if name not in problems]
        if not kept:
            raise BuildError(next(iter(problems.values())), "Mend that model, or compile them apart.")
        for problem in problems.values():
            warn(problem)
    return kept


def _why_held_back(name: str, kept: list[str], request: Pack) -> str | None:
    """Says why a model cannot go without the others that share its file or its pipeline."""
    holds = Artifact.load(under(request.facts, f"{name}/")).holds or ()
    if failed := [other for other in holds if other not in kept]:
        return f"{name} is not released: its compiled file also holds {abbreviate(failed)}, which did not pass."
    own = [each for each in request.pipelines.values() if any(stage.name == name for stage in each.stages)]
    if own and not any(_is_whole(each, kept) for each in own):
        return f"{name} is not released, since another stage of its pipeline is not."
    return None


def _is_whole(pipeline: PipelineMember, models: list[str]) -> bool:
    return all(stage.name in models for stage in pipeline.stages)


def _board_code(offered: Files, models: list[BundledModel]) -> dict[str, Path]:
    """Returns the two scripts, with the modules that they and these models' decoders import."""
    root = copy_files(offered, Path("board"))
    needed = [function.module for each in models if each.decoding for function in each.decoding.board_functions]
    modules = closure([*LOADED, *needed], lambda name: source_of(name, root))
    return {name: root / name for name in LAUNCHERS} | {f"{CODE}/{name}": path for name, path in modules.items()}


def _written(name: str, content: str | Json) -> Path:
    """Writes a text or some JSON to a scratch file, and returns its path."""
    path = Path("written", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
    path.write_text(text, encoding="utf-8", errors="replace")
    return path


def _archive(bundle: Path, stem: str, members: Mapping[str, Path]) -> None:
    """Writes the archive, with no time, owner or permission from this machine."""
    with (
        gzip.GzipFile(bundle, "wb", compresslevel=6, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        for name, path in members.items():
            member = tarfile.TarInfo(f"{stem}/{name}")
            member.size = path.stat().st_size
            member.mode = 0o755 if name in LAUNCHERS else 0o644
            with path.open("rb") as file:
                tar.addfile(member, file)
