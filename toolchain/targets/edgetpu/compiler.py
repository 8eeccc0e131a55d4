"""Runs edgetpu_compiler, and believes it only as far as the files that it wrote bear it out."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolchain.engine.files import read_json, under, write_json
from toolchain.engine.worker import announce, warn
from toolchain.errors import BuildError, some
from toolchain.targets.edgetpu import transcript
from toolchain.targets.edgetpu.files.compiled import facts_of
from toolchain.targets.edgetpu.files.flatbuffer import DamagedError
from toolchain.targets.edgetpu.files.tflite import Tflite, parse_tflite, read_tflite
from toolchain.targets.edgetpu.forecast import accelerated_share
from toolchain.targets.interface import add_tail
from toolchain.targets.programs import Ending, run_program
from toolchain.targets.shares import share_folder

COMPILED = Path("compiled")
NEWEST = 16  # the only version that has a timeout, a search, or several parts
RESCUE_STEP = 30  # operators given up at each try of a search that was not asked for, as Ultralytics has it
NOTABLE_STREAM = 2**20  # a little is streamed even with cache to spare


def compile_models(
    out: Path, models: Mapping[str, Path], names: list[str], settings: dict[str, Any], command: list[str], version: str
) -> str:
    COMPILED.mkdir()
    files = [str(shutil.copyfile(models[f"{name}/dist/{name}_int8.tflite"], f"{name}.tflite")) for name in names]
    announce("compiling")
    ending = _run(command, files, settings, version)
    if not settings["search"] and _is_newest(version) and transcript.is_too_large(ending.said):
        step = max(settings["search_step"], RESCUE_STEP)
        warn(f"edgetpu_compiler found the activations of {some(names)} too large, so it searched for a part that fits.")
        ending = _run(command, files, {**settings, "search": True, "search_step": step}, version)
    if ending.status != 0 or transcript.reports_failure(ending.said):
        raise _failure(ending)

    summaries = []
    for name in names:
        folder, given = share_folder(out, name, names), under(models, f"{name}/")
        artifact = read_json(given["artifact.json"]) | _collect(name, given, folder / "dist", settings, ending.said)
        artifact |= add_tail(folder / "dist", name, given.get(f"dist/{name}_int8.tail.onnx"))
        artifact |= {"compiler": {"name": "edgetpu_compiler", "version": version}, "reproducible": False}
        artifact |= {"compiled_with": [each for each in names if each != name]} if len(names) > 1 else {}
        del artifact["prediction"]
        write_json(folder / "artifact.json", artifact)
        summaries.append(f"{artifact['layers'] - len(artifact['cpu_layers'])} of {artifact['layers']}")
    return f"{' and '.join(summaries)} operators on the Edge TPU"


def _run(command: list[str], files: list[str], settings: Mapping[str, Any], version: str) -> Ending:
    # A search makes any number of attempts, so only the project's timeout bounds it.
    patience = None if settings["search"] else 1.2 * settings["timeout"] * settings["segments"] + 3
    return run_program([*command, "-s", "-o", str(COMPILED), *_flags(settings, version), *files], patience)


def _is_newest(version: str) -> bool:
    return int(version.partition(".")[0]) >= NEWEST


def _flags(settings: Mapping[str, Any], version: str) -> list[str]:
    flags = ["-m", settings["min_runtime"]] if settings["min_runtime"] else []
    flags += ["-n", settings["segments"]] if settings["segments"] > 1 else []
    if _is_newest(version):
        flags += ["-t", settings["timeout"]]
        flags += ["-d", "-k", settings["search_step"]] if settings["search"] else []
        flags += ["-a"] if settings["several_parts"] else []
    elif settings["search"] or settings["several_parts"]:
        raise BuildError(
            f"`search` and `several_parts` need edgetpu_compiler {NEWEST}, and this is {version}.",
            "Use that version, or remove them from [targets.edgetpu].",
        )
    return list(map(str, flags))


def _failure(ending: Ending) -> BuildError:
    if known := transcript.explain(ending.said):
        return BuildError(f"edgetpu_compiler failed: {known[0]}", known[1])
    cure = "Raise `timeout` under [targets.edgetpu]." if ending.status is None else transcript.SMALLER
    return BuildError(f"edgetpu_compiler {ending if ending.status != 0 else 'failed'}.\n{ending.last_words}", cure)


def _collect(
    name: str, given: Mapping[str, Path], dist: Path, settings: Mapping[str, Any], said: str
) -> dict[str, Any]:
    count = settings["segments"]
    stems = [f"{name}_segment_{each}_of_{count}" for each in range(count)] if count > 1 else [name]
    files = [f"{stem}_edgetpu.tflite" for stem in stems]
    plain, (stages, facts) = read_tflite(given[f"dist/{name}_int8.tflite"]), zip(*map(_read, files), strict=True)
    _check_ends(name, plain, stages)
    blockers = [line for file in files for line in transcript.blockers(_rows(file, said))]
    if not any(each["edgetpu_parts"] for each in facts):
        too_old = (settings["min_runtime"] or NEWEST) < 12
        raise BuildError(
            f"edgetpu_compiler reported success, but mapped no operator of {name}. {some(blockers)}",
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
    return {
        "file": files[0],
        **({"segments": files} if count > 1 else {}),
        "runtime": {"name": "libedgetpu", "version": str(max(each["min_runtime"] or 0 for each in facts))},
        "layers": len(plain.operators),
        "cpu_layers": [op.name for op in on_cpu],
        "accelerated_mac_share": accelerated_share(plain, on_cpu),
        "blockers": blockers,
        "edgetpu_parts": sum(each["edgetpu_parts"] for each in facts),
        "caching_token": facts[0]["caching_token"],
        "memory_bytes": memory,
    }


def _read(file: str) -> tuple[Tflite, dict[str, Any]]:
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
    log = (COMPILED / file).with_suffix(".log")
    return transcript.read_rows(
        log.read_text(errors="replace") if log.is_file() else transcript.block_about(said, file)
    )


def _check_ends(name: str, plain: Tflite, stages: Sequence[Tflite]) -> None:
    """The manifest will describe the plain file's, so they must be the compiled file's too."""
    for side in ("inputs", "outputs"):
        kept = {(each.name, each.shape, each.dtype) for stage in stages for each in getattr(stage, side)}
        if lost := [each.name for each in getattr(plain, side) if (each.name, each.shape, each.dtype) not in kept]:
            raise BuildError(
                f"edgetpu_compiler changed these {side} of {name}: {some(lost)}.",
                "Check which program `compiler` runs.",
            )
