"""Runs mx_nc on the float models, and collects the DFP and the parts that it left to the host."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from toolchain.board.entries import WiredPort
from toolchain.engine.files import under
from toolchain.engine.worker import announce, warn
from toolchain.errors import BuildError
from toolchain.onnx_graph.cost import macs_of
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index, with_shapes
from toolchain.records.artifact import Artifact, Software
from toolchain.records.files import ModelFiles
from toolchain.targets.memryx.dfp import Dfp, parse_dfp
from toolchain.targets.memryx.requests import Compile
from toolchain.targets.memryx.workers import transcript
from toolchain.targets.memryx.workers.arguments import Arguments
from toolchain.targets.memryx.workers.wiring import wire
from toolchain.targets.workers.artifact import input_specs, output_specs, ship_tail
from toolchain.targets.workers.groups import share_folder
from toolchain.targets.workers.programs import Exit, run_program

SOURCES = Path("source")
PROGRAM = Path("program.dfp")
MODULE_SIZES = (2, 4, 8, 16)  # chips. The runtime refuses a DFP for a count that the module does not offer


class DfpArtifact(Artifact, kw_only=True):
    weight_bits: int | str
    estimated_fps: float | None
    model_index: int
    ports: dict[str, list[WiredPort]]


def compile_models(out: Path, request: Compile) -> str:
    names = request.names
    SOURCES.mkdir()
    # Numbered, since the host's parts are found by "pre" and "post" in names that the compiler derives from these.
    files = [
        shutil.copyfile(request.models[f"{name}/model.onnx"], SOURCES / f"net{at}.onnx")
        for at, name in enumerate(names)
    ]
    dfp, ending = _compile(request, files)
    if request.chips == 0 and dfp.chips not in MODULE_SIZES:
        smallest = next((size for size in MODULE_SIZES if size > dfp.chips), MODULE_SIZES[-1])
        request = replace(request, chips=smallest)
        dfp, ending = _compile(request, files)
    if dfp.model_count != len(names):
        raise BuildError(f"mx_nc was given {len(names)} models, but its DFP holds {dfp.model_count}.")
    if request.chips and dfp.chips != request.chips:
        raise BuildError(
            f"mx_nc was asked for {request.chips} chips, but its DFP is for {dfp.chips}, which the module may refuse.",
            "Give the number as `chips` under [targets.memryx], and not in `arguments`.",
        )

    fps = transcript.estimated_fps(ending.said)
    for position, name in enumerate(names):
        folder = share_folder(out, name, names)
        artifact = _artifact(request, position=position, dfp=dfp, fps=fps, dist=folder / "dist")
        artifact.save(folder)
    summary = f"{PROGRAM.stat().st_size / 1e6:.1f} MB for {dfp.chips} chips"
    if fps:
        summary += f", estimated at {fps:,.0f} fps"
    return summary


def _compile(request: Compile, files: Sequence[Path]) -> tuple[Dfp, Exit]:
    """Runs mx_nc, and after a plain failure again with autocrop, unless the user has decided on that."""
    call = [*request.command, "-m", *map(str, files), "--dfp_fname", PROGRAM.name, *Arguments(request).words()]
    dfp, ending = _attempt([*call, "--autocrop"] if request.autocrop else call)
    if dfp is None and request.autocrop is None and (ending.status or 0) > 0:
        first_error = str(_failure(ending)).splitlines()[0]
        dfp, ending = _attempt([*call, "--autocrop"])
        if dfp:
            warn(f"{' and '.join(request.names)} compiled only with autocrop. Before that, {first_error}")
    if dfp is None:
        raise _failure(ending)
    return dfp, ending


def _attempt(call: Sequence[str]) -> tuple[Dfp | None, Exit]:
    """Runs mx_nc once in a cleared folder, and returns its DFP, if it made one, and how it ended."""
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


def _failure(ending: Exit) -> BuildError:
    if known := transcript.explain(ending.said):
        cause, cure = known
        return BuildError(f"mx_nc failed: {cause}", cure)
    if ending.status == 0:
        cure = "If it runs in a container, mount `{work}` and make that its working folder."
        return BuildError(f"mx_nc reported success, but wrote no DFP.\n{ending.last_words}", cure)
    return BuildError(f"mx_nc {ending}.\n{ending.last_words}")


def _artifact(request: Compile, position: int, dfp: Dfp, fps: float | None, dist: Path) -> DfpArtifact:
    """Copies the DFP and the host's parts of one of a group's models to `dist`, and describes them."""
    name = request.names[position]
    file = shutil.copyfile(PROGRAM, dist / f"{'+'.join(request.names)}.dfp")
    given = ModelFiles(under(request.models, f"{name}/"))
    contract = given.contract
    source = _load(given.onnx)
    parts = {kind: path for kind in ("pre", "post") if (path := _host_part(kind, position))}
    for kind, path in parts.items():
        shutil.copyfile(path, dist / f"{name}_{kind}.onnx")
    host = {kind: _load(path) for kind, path in parts.items()}
    input_ports = [each for each in dfp.inputs if each.model == position]
    output_ports = [each for each in dfp.outputs if each.model == position]
    return DfpArtifact(
        file=file.name,
        precision="bfloat16",
        float_mac_share=1.0,
        weight_bits=request.weight_bits,
        runtime=Software(
            name="memryx", version=dfp.compiler, extra={"chips": dfp.chips, "dfp_sub_version": dfp.sub_version}
        ),
        compiler=Software("mx_nc", request.version),
        estimated_fps=fps,
        reproducible=False,  # it holds the time at which it was made
        holds=list(request.names) if len(request.names) > 1 else None,
        inputs=input_specs(contract),
        outputs=output_specs(contract),
        model_index=position,
        ports=wire(source, host, input_ports, output_ports),
        host_pre=f"{name}_pre.onnx" if "pre" in parts else None,
        host_post=f"{name}_post.onnx" if "post" in parts else None,
        host_tail=ship_tail(dist, name, given.tail),
        layers=len(source.graph.node),
        cpu_layers=[node.name or node.op_type for part in host.values() for node in part.graph.node],
        accelerated_mac_share=round(max(0, 1 - sum(map(_macs, host.values())) / max(_macs(source), 1)), 4),
    )


def _host_part(kind: str, position: int) -> Path | None:
    """Finds the `pre` or `post` model that mx_nc wrote for one of a group's models.

    SDKs have called it net0_post.onnx, model_0_net0_post.onnx and model_0_<graph>_post.onnx.
    """
    for path in sorted(Path().glob(f"*{kind}*.onnx")):
        number = re.search(r"(?:model_|net)(\d+)", path.name)
        if (int(number[1]) if number else 0) == position:
            return path
    return None


def _load(path: Path) -> ModelProto:
    """Reads a model, without the constants that older exporters also list as inputs."""
    model = read_model(path)
    constants = {each.name for each in model.graph.initializer}
    for listed in [each for each in model.graph.input if each.name in constants]:
        model.graph.input.remove(listed)
    return model


def _macs(model: ModelProto) -> int:
    graph = with_shapes(model).graph
    index = Index(graph)
    return sum(macs_of(node, index) for node in graph.node)
