"""Runs mx_nc on the float models, and collects the DFP and the parts that it left to the host."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from onnx import ModelProto

from toolchain.contract import Contract
from toolchain.engine.files import under, write_json
from toolchain.engine.worker import announce, warn
from toolchain.errors import BuildError
from toolchain.graphs.cost import macs_of
from toolchain.graphs.index import Index, with_shapes
from toolchain.targets.interface import add_tail, describe_float_inputs, describe_outputs
from toolchain.targets.memryx import transcript
from toolchain.targets.memryx.arguments import Arguments
from toolchain.targets.memryx.dfp import Dfp, parse_dfp
from toolchain.targets.memryx.wiring import wire
from toolchain.targets.programs import Ending, run_program
from toolchain.targets.shares import share_folder

SOURCES, PROGRAM = Path("source"), Path("program.dfp")


def compile_models(
    out: Path,
    models: Mapping[str, Path],
    names: list[str],
    settings: dict[str, Any],
    own: list[dict[str, Any]],
    command: list[str],
    version: str,
) -> str:
    SOURCES.mkdir()
    # Numbered, since the host's parts are found by "pre" and "post" in names that the compiler derives from these.
    files = [shutil.copyfile(models[f"{name}/model.onnx"], SOURCES / f"net{at}.onnx") for at, name in enumerate(names)]
    call = [
        *command,
        "-m",
        *map(str, files),
        "--dfp_fname",
        PROGRAM.name,
        *Arguments(command, version).of(settings, own),
    ]

    dfp, ending = _attempt([*call, "--autocrop"] if settings["autocrop"] else call)
    if dfp is None and settings["autocrop"] is None and (ending.status or 0) > 0:
        plain_failure, (dfp, ending) = _failure(ending), _attempt([*call, "--autocrop"])
        if dfp:
            warn(
                f"{' and '.join(names)} compiled only with autocrop. Before that, {str(plain_failure).splitlines()[0]}"
            )
    if dfp is None:
        raise _failure(ending)
    if dfp.model_count != len(names):
        raise BuildError(f"mx_nc was given {len(names)} models, but its DFP holds {dfp.model_count}.")
    if not settings["chips"]:
        warn(f"The DFP of {' and '.join(names)} is for {dfp.chips} chips. A module may refuse any count but its own.")

    fps, file = transcript.estimated_fps(ending.said), f"{'+'.join(names)}.dfp"
    shared = {
        "file": file,
        "precision": "bfloat16",
        "float_mac_share": 1.0,
        "weight_bits": settings["weight_bits"],
        "runtime": {"name": "memryx", "version": dfp.compiler, "chips": dfp.chips, "dfp_sub_version": dfp.sub_version},
        "compiler": {"name": "mx_nc", "version": version},
        "estimated_fps": fps,
        "reproducible": False,  # it holds the time at which it was made
        **({"holds": names} if len(names) > 1 else {}),
    }
    for position, name in enumerate(names):
        folder = share_folder(out, name, names)
        shutil.copyfile(PROGRAM, folder / "dist" / file)
        described = _describe(name, position, under(models, f"{name}/"), dfp, folder / "dist")
        write_json(folder / "artifact.json", shared | described)
    return f"{PROGRAM.stat().st_size / 1e6:.1f} MB for {dfp.chips} chips" + (
        f", estimated at {fps:,.0f} fps" if fps else ""
    )


def _attempt(call: Sequence[str]) -> tuple[Dfp | None, Ending]:
    for leftover in filter(Path.is_file, Path().iterdir()):
        leftover.unlink()
    announce("compiling with autocrop" if "--autocrop" in call else "compiling")
    ending = run_program(call)
    logged = "".join(path.read_text(errors="replace") for path in sorted(Path().glob("*.log")))
    print(logged)
    ending = replace(ending, said=f"{logged}\n{ending.said}")
    # After its work it tries an upload, which cannot succeed here, and whose effect on the status is unknown.
    if not PROGRAM.is_file() or (ending.status != 0 and transcript.SUCCESS not in ending.said):
        return None, ending
    try:
        return parse_dfp(PROGRAM.read_bytes()), ending
    except ValueError as error:
        raise BuildError(f"mx_nc reported success, but its DFP is not sound: {error}.", "Check the disk.") from None


def _failure(ending: Ending) -> BuildError:
    if known := transcript.explain(ending.said):
        return BuildError(f"mx_nc failed: {known[0]}", known[1])
    if ending.status == 0:
        cure = "If it runs in a container, mount `{work}` and make that its working folder."
        return BuildError(f"mx_nc reported success, but wrote no DFP.\n{ending.last_words}", cure)
    return BuildError(f"mx_nc {ending}.\n{ending.last_words}")


def _describe(name: str, position: int, given: Mapping[str, Path], dfp: Dfp, dist: Path) -> dict[str, Any]:
    contract, source = Contract.read(given["contract.json"]), _load(given["model.onnx"])
    parts = {kind: path for kind in ("pre", "post") if (path := _host_part(kind, position))}
    for kind, path in parts.items():
        shutil.copyfile(path, dist / f"{name}_{kind}.onnx")
    host = {kind: _load(path) for kind, path in parts.items()}
    ports = ([each for each in side if each.model == position] for side in (dfp.inputs, dfp.outputs))
    return {
        "inputs": describe_float_inputs(contract),
        "outputs": describe_outputs(contract),
        "model_index": position,
        "ports": wire(source, host, *ports),
        **{f"host_{kind}": f"{name}_{kind}.onnx" for kind in parts},
        **add_tail(dist, name, given.get("tail.onnx")),
        "layers": len(source.graph.node),
        "cpu_layers": [node.name or node.op_type for part in host.values() for node in part.graph.node],
        "accelerated_mac_share": round(max(0, 1 - sum(map(_macs, host.values())) / max(_macs(source), 1)), 4),
    }


def _host_part(kind: str, position: int) -> Path | None:
    """SDKs have called it net0_post.onnx, model_0_net0_post.onnx and model_0_<graph>_post.onnx."""
    for path in sorted(Path().glob(f"*{kind}*.onnx")):
        number = re.search(r"(?:model_|net)(\d+)", path.name)
        if (int(number[1]) if number else 0) == position:
            return path
    return None


def _load(path: Path) -> ModelProto:
    model = onnx.load_model_from_string(path.read_bytes())
    constants = {each.name for each in model.graph.initializer}
    for listed in [each for each in model.graph.input if each.name in constants]:
        model.graph.input.remove(listed)
    return model


def _macs(model: ModelProto) -> int:
    graph = with_shapes(model).graph
    index = Index(graph)
    return sum(macs_of(node, index) for node in graph.node)
