"""Runs edgetpu_compiler, and checks what it reports against the files that it wrote."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from toolchain.engine.files import under
from toolchain.engine.worker import announce, warn
from toolchain.errors import BuildError, abbreviate
from toolchain.records.artifact import Artifact, Software
from toolchain.targets.edgetpu.requests import Compile
from toolchain.targets.edgetpu.workers import transcript
from toolchain.targets.edgetpu.workers.compiled import CompiledFacts, facts_of
from toolchain.targets.edgetpu.workers.forecast import accelerated_share
from toolchain.targets.edgetpu.workers.precheck import PlainArtifact
from toolchain.targets.tflite.requests import Ends
from toolchain.targets.tflite.workers.flatbuffer import DamagedError, Tflite, parse_tflite, read_tflite
from toolchain.targets.workers.artifact import ship_tail
from toolchain.targets.workers.groups import share_folder
from toolchain.targets.workers.programs import Exit, run_program

COMPILED = Path("compiled")
NEWEST = 16  # the only version that has a timeout, a search, or several parts
RESCUE_STEP = 30  # operators given up at each try of a search that was not asked for, as Ultralytics has it
NOTABLE_STREAM = 2**20  # a little is streamed even with cache to spare


class CompiledArtifact(Artifact, Ends, kw_only=True):
    blockers: list[str]
    edgetpu_parts: int
    caching_token: str | None
    memory_bytes: list[dict[str, int]]
    compiled_with: list[str] | None = None


def compile_models(out: Path, request: Compile) -> str:
    models = request.models
    names = request.names
    COMPILED.mkdir()
    files = [str(shutil.copyfile(models[f"{name}/dist/{name}_int8.tflite"], f"{name}.tflite")) for name in names]
    announce("compiling")
    ending = _run(request, files)
    if not request.search and _is_newest(request.version) and transcript.is_too_large(ending.said):
        listed = abbreviate(names)
        warn(f"edgetpu_compiler found the activations of {listed} too large, so it searched for a part that fits.")
        searching = replace(request, search=True, search_step=max(request.search_step, RESCUE_STEP))
        ending = _run(searching, files)
    if ending.status != 0 or transcript.reports_failure(ending.said):
        raise _failure(ending)

    summaries = []
    for name in names:
        folder = share_folder(out, name, names)
        artifact = _collect(name, request, folder / "dist", ending.said)
        artifact.save(folder)
        on_chip = (artifact.layers or 0) - len(artifact.cpu_layers or ())
        summaries.append(f"{on_chip} of {artifact.layers}")
    return f"{' and '.join(summaries)} operators on the Edge TPU"


def _run(request: Compile, files: list[str]) -> Exit:
    # A search makes any number of attempts, so only the project's timeout bounds it.
    timeout = None if request.search else 1.2 * request.timeout * request.segments + 3
    return run_program([*request.command, "-s", "-o", str(COMPILED), *_flags(request), *files], timeout)


def _is_newest(version: str) -> bool:
    return int(version.partition(".")[0]) >= NEWEST


def _flags(request: Compile) -> list[str]:
    flags: list[str | int] = []
    if request.min_runtime:
        flags += ["-m", request.min_runtime]
    if request.segments > 1:
        flags += ["-n", request.segments]
    version = request.version
    if _is_newest(version):
        flags += ["-t", request.timeout]
        if request.search:
            flags += ["-d", "-k", request.search_step]
        if request.several_parts:
            flags.append("-a")
    elif request.search or request.several_parts:
        raise BuildError(
            f"`search` and `several_parts` need edgetpu_compiler {NEWEST}, and this is {version}.",
            "Use that version, or remove them from [targets.edgetpu].",
        )
    return list(map(str, flags))


def _failure(ending: Exit) -> BuildError:
    if known := transcript.explain(ending.said):
        cause, cure = known
        return BuildError(f"edgetpu_compiler failed: {cause}", cure)
    cure = "Raise `timeout` under [targets.edgetpu]." if ending.status is None else transcript.SMALLER
    return BuildError(f"edgetpu_compiler {ending if ending.status != 0 else 'failed'}.\n{ending.last_words}", cure)


def _collect(name: str, request: Compile, dist: Path, said: str) -> CompiledArtifact:
    """Checks one model's compiled files, copies them to `dist`, and describes them. `said` is the compiler's output."""
    given = under(request.models, f"{name}/")
    count = request.segments
    stems = [f"{name}_segment_{each}_of_{count}" for each in range(count)] if count > 1 else [name]
    files = [f"{stem}_edgetpu.tflite" for stem in stems]
    plain = read_tflite(given[f"dist/{name}_int8.tflite"])
    stages, facts = zip(*map(_read, files), strict=True)
    _check_ends(name, plain, stages)
    blockers = [line for file in files for line in transcript.blockers(_rows(file, said))]
    if not any(each.edgetpu_parts for each in facts):
        too_old = (request.min_runtime or NEWEST) < 12
        raise BuildError(
            f"edgetpu_compiler reported success, but mapped no operator of {name}. {abbreviate(blockers)}",
            "Raise `min_runtime` to 12 or more." if too_old else "Replace the model's first operators.",
        )
    for file in files:
        shutil.copyfile(COMPILED / file, dist / file)

    on_cpu = [op for stage in stages for op in stage.cpu_operators]
    memory = [transcript.read_memory(transcript.block_about(said, file)) for file in files]
    if on_cpu:
        warn(
            f"{name} leaves {len(on_cpu)} operators to the CPU, from {on_cpu[0].name} on. {'; '.join(blockers)}".strip()
        )
    if (streamed := sum(each.get("streamed", 0) for each in memory)) > NOTABLE_STREAM:
        warn(f"{name} sends {streamed / 2**20:.1f} MiB of weights to the Edge TPU again for every inference.")
    uncompiled = PlainArtifact.load(given)
    return CompiledArtifact(
        inputs=uncompiled.inputs,
        outputs=uncompiled.outputs,
        stateful=uncompiled.stateful,
        precision=uncompiled.precision,
        float_mac_share=uncompiled.float_mac_share,
        file=files[0],
        segments=files if count > 1 else None,
        host_tail=ship_tail(dist, name, given.get(f"dist/{name}_int8.tail.onnx")),
        runtime=Software("libedgetpu", str(max(each.min_runtime or 0 for each in facts))),
        compiler=Software("edgetpu_compiler", request.version),
        reproducible=False,
        compiled_with=[each for each in request.names if each != name] or None,
        layers=len(plain.operators),
        cpu_layers=[op.name for op in on_cpu],
        accelerated_mac_share=accelerated_share(plain, on_cpu),
        blockers=blockers,
        edgetpu_parts=sum(each.edgetpu_parts for each in facts),
        caching_token=facts[0].caching_token,
        memory_bytes=memory,
    )


def _read(file: str) -> tuple[Tflite, CompiledFacts]:
    if not (COMPILED / file).is_file():
        raise BuildError(
            f"edgetpu_compiler reported success, but wrote no {file}.",
            "If it runs in a container, mount `{work}` and make that its working folder.",
        )
    try:
        model = parse_tflite((COMPILED / file).read_bytes())
        return model, facts_of(model)
    except DamagedError as error:
        raise BuildError(
            f"edgetpu_compiler reported success, but its {file} is damaged: {error}.",
            "Check that the disk is not full.",
        ) from None


def _rows(file: str, said: str) -> list[transcript.Row]:
    """Reads the table of operators for one compiled file, from its log or else from what the compiler printed."""
    log = (COMPILED / file).with_suffix(".log")
    text = log.read_text(errors="replace") if log.is_file() else transcript.block_about(said, file)
    return transcript.read_rows(text)


def _check_ends(name: str, plain: Tflite, stages: Sequence[Tflite]) -> None:
    """Refuses a compiled file that lacks the plain file's inputs or outputs, which the manifest will describe."""
    for side in ("inputs", "outputs"):
        kept = {(each.name, each.shape, each.dtype) for stage in stages for each in getattr(stage, side)}
        if lost := [each.name for each in getattr(plain, side) if (each.name, each.shape, each.dtype) not in kept]:
            raise BuildError(
                f"edgetpu_compiler changed these {side} of {name}: {abbreviate(lost)}.",
                "Check which program `compiler` runs.",
            )
