"""The first look at a model's files: checksum, unpacking and format, before any toolchain is needed."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from toolchain.engine.files import files_in, under
from toolchain.engine.keys.hashes import sha256_of
from toolchain.errors import BuildError, abbreviate, suggest
from toolchain.records.codec import Files
from toolchain.records.source import SourceInfo
from toolchain.sources.archives import unpack
from toolchain.sources.external_data import external_data_of
from toolchain.sources.formats import IMPOSTORS, UNPACKED, folder_format, format_of, refuse_impostor
from toolchain.sources.pinned import wrong_checksum
from toolchain.sources.requests import Identify


def identify(out: Path, request: Identify) -> str:
    """Writes source.json: the format, the main file and those beside it. Also an archive's files."""
    model = request.model
    member = request.member
    sha256 = request.sha256
    trust = request.trust
    largest = max(model, key=lambda name: model[name].stat().st_size)
    title = str(model[largest]) if model[largest].name == largest else largest
    if sha256 and sha256 not in map(sha256_of, model.values()):
        raise wrong_checksum(title, sha256_of(model[largest]), sha256)

    packed = len(model) == 1 and format_of(model[largest]) == "archive"
    if packed:
        unpack(model[largest], title, Path("unpacked"))
        model = files_in(Path("unpacked"))
    elif member:
        refuse_impostor(format_of(model[largest]), title)
        raise BuildError(f"{title} is not an archive, so it has no member {member!r}.", "Remove '#' and the member.")

    kind, main, folder = _choose(model, request, title if packed or len(model) == 1 else "The source")
    beside = under(model, folder)
    if main:
        names = [main, *(_external_data(beside[main], title) if kind == "onnx" else [])]
    else:
        names = list(beside)
        _check_weights(kind, beside, trust)
    if kind == "ultralytics" and not trust:
        raise BuildError(
            f"{title} is an Ultralytics checkpoint, and loading one can run any code.",
            "If you trust it, set trust = true, or give --trust. Ultralytics, which is under the AGPL-3.0, is then "
            "installed to export it. Or name its ONNX export.",
        )
    if kind == "torchscript" and not trust:
        raise BuildError(
            f"{title} is TorchScript, which is a program: loading it can run any code.",
            "If you trust it, set trust = true, or give --trust. Or name its ONNX export.",
        )
    if kind == "pickle" and not trust:
        raise BuildError(
            f"{title} is a pickle, such as a PyTorch checkpoint, and loading one can run any code.",
            "Export it to ONNX. If it holds a whole module and you trust it, set trust = true.",
        )
    for name in names if packed else ():
        if name in beside:
            (out / UNPACKED / name).parent.mkdir(parents=True, exist_ok=True)
            beside[name].rename(out / UNPACKED / name)
    SourceInfo(kind, main, folder, tuple(names)).save(out)
    return kind


def _choose(files: Files, request: Identify, title: str) -> tuple[str, str | None, str]:
    """The format, the main file (None for a model that is a folder), and the folder that holds it."""
    if member := request.member:
        chosen = {name: path for name, path in files.items() if PurePosixPath(name).is_relative_to(member)}
        if not chosen:
            raise BuildError(f"{title} has no member {member!r}. {suggest(member, files)}")
        if member in files:
            _refuse_other_file(files[member], f"{member} in {title}", request)
        files = chosen

    models: dict[str, tuple[str, str | None, str]] = {}
    for folder in sorted({_folder_of(name) for name in files}):
        inside = under(files, folder)
        if whole := folder_format(inside):
            models[folder] = (whole, None, folder)
    whole_folders = tuple(models)
    for name, path in files.items():
        if not name.startswith(whole_folders) and (kind := format_of(path)) not in IMPOSTORS:
            if _compiled_for(path, request):
                continue
            if kind == "saved_model":
                raise BuildError(f"{name} is one part of a SavedModel.", "Name the whole folder, with variables/.")
            models[name] = (kind, PurePosixPath(name).name, _folder_of(name))

    if len(files) == 1 and not models:
        _refuse_other_file(next(iter(files.values())), title, request)
    models = {name: model for name, model in models.items() if model[0] != "archive"}
    if len(models) != 1:
        found = f"several models: {abbreviate(models, 8)}" if models else f"no model, only {abbreviate(files, 5)}"
        raise BuildError(f"{title} holds {found}.", "Name the file; in an archive, after '#', as in x.tgz#model.pb.")
    return next(iter(models.values()))


def _refuse_other_file(path: Path, title: str, request: Identify) -> None:
    if accelerator := _compiled_for(path, request):
        raise BuildError(f"{title} is already compiled for {accelerator}.", "Name the model that it was made from.")
    refuse_impostor(format_of(path), title)


def _compiled_for(path: Path, request: Identify) -> str | None:
    with path.open("rb") as file:
        head = file.read(512)
    alike = (each for each in request.compiled if re.match(each.start.encode(), head, re.DOTALL))
    return next((each.accelerator for each in alike if each.content.encode() in path.read_bytes()), None)


def _folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _external_data(onnx_file: Path, title: str) -> list[str]:
    names = external_data_of(onnx_file, title)
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            raise BuildError(
                f"{title} keeps weights in {name}, outside its folder.", "Export it with its data beside it."
            )
    return [str(PurePosixPath(name)) for name in names]


def _check_weights(kind: str, files: Mapping[str, Path], trust: bool) -> None:
    for name, path in files.items():
        is_weights = name.endswith((".safetensors", ".bin", ".pb")) or name.startswith("variables/")
        if is_weights and (found := format_of(path)) in ("lfs", "html"):
            refuse_impostor(found, name)
    has_safetensors = any(name.endswith(".safetensors") and "/" not in name for name in files)
    if kind != "saved_model" and not trust and not has_safetensors:
        raise BuildError(
            "The model's weights are a pickle, and loading one can run any code.",
            "Use a model with safetensors weights. If you trust this one, set trust = true.",
        )
