"""Takes the first look at a model's files, before any toolchain is needed: checksum, unpacking and format."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from toolchain.engine.files import files_in, under
from toolchain.engine.keys.hashes import sha256_of
from toolchain.errors import BuildError, abbreviate, suggest
from toolchain.records.codec import Files
from toolchain.records.source import SourceInfo
from toolchain.sources.archives import unpack
from toolchain.sources.external_data import external_data_of, input_names_of
from toolchain.sources.formats import IMPOSTORS, UNPACKED, folder_format, format_of, refuse_impostor
from toolchain.sources.generators import refuse_generating_folder
from toolchain.sources.pinned import wrong_checksum
from toolchain.sources.requests import Identify
from toolchain.sources.text_files import CONFIG

# Loading a file of these formats can run any code. Each has a cause and a cure.
PROGRAMS = {
    "ultralytics": (
        "is an Ultralytics checkpoint, and loading one can run any code",
        "If you trust it, set trust = true, or give --trust. Ultralytics, which is under the AGPL-3.0, is then "
        "installed to export it. Or name its ONNX export.",
    ),
    "torchscript": (
        "is TorchScript, which is a program: loading it can run any code",
        "If you trust it, set trust = true, or give --trust. Or name its ONNX export.",
    ),
    "pickle": (
        "is a pickle, such as a PyTorch checkpoint, and loading one can run any code",
        "Export it to ONNX. If it holds a whole module and you trust it, set trust = true.",
    ),
}


def identify(out: Path, request: Identify) -> str:
    """Writes source.json, with the format, the main file and those beside it. It also unpacks an archive's model."""
    files = request.model
    largest = max(files, key=lambda name: files[name].stat().st_size)
    is_local = files[largest].name == largest  # The store keeps a download under its hash.
    title = str(files[largest]) if is_local else largest
    if request.sha256 and request.sha256 not in map(sha256_of, files.values()):
        raise wrong_checksum(title, found=sha256_of(files[largest]), wanted=request.sha256)

    is_one_file = len(files) == 1
    is_packed = is_one_file and format_of(files[largest]) == "archive"
    if is_packed:
        unpack(files[largest], title, Path("unpacked"))
        files = files_in(Path("unpacked"))
    elif request.member:
        refuse_impostor(format_of(files[largest]), title)
        raise BuildError(
            f"{title} is not an archive, so it has no member {request.member!r}.", "Remove '#' and the member."
        )

    source = _find_model(files, request, title if is_one_file else "The source")
    beside = under(files, source.folder)
    inputs: tuple[str, ...] = ()
    if source.main is None:
        if source.format == "transformers":
            refuse_generating_folder(beside[CONFIG], "The model")
        _check_weights(source.format, beside, request.trust)
        names = list(beside)
    elif source.format == "onnx":
        names = [source.main, *_external_data(beside[source.main], title)]
        inputs = input_names_of(beside[source.main], title)
    else:
        names = [source.main]
    if source.format in PROGRAMS and not request.trust:
        cause, cure = PROGRAMS[source.format]
        raise BuildError(f"{title} {cause}.", cure)

    if is_packed:
        for name in beside.keys() & names:
            (out / UNPACKED / name).parent.mkdir(parents=True, exist_ok=True)
            beside[name].rename(out / UNPACKED / name)
    replace(source, files=tuple(names), inputs=inputs).save(out)
    return source.format


def _find_model(files: Files, request: Identify, title: str) -> SourceInfo:
    """Returns the one model among these files, or in the member that the user named."""
    if member := request.member:
        chosen = {name: path for name, path in files.items() if PurePosixPath(name).is_relative_to(member)}
        if not chosen:
            raise BuildError(f"{title} has no member {member!r}. {suggest(member, files)}")
        if member in files:
            _refuse_other_file(files[member], f"{member} in {title}", request)
        files = chosen

    found = _models_among(files, request)
    if len(files) == 1 and not found:
        _refuse_other_file(next(iter(files.values())), title, request)
    models = {name: source for name, source in found.items() if source.format != "archive"}
    if len(models) == 1:
        return next(iter(models.values()))
    content = f"several models: {abbreviate(models, 8)}" if models else f"no model, only {abbreviate(files, 5)}"
    raise BuildError(f"{title} holds {content}.", "Name the file; in an archive, after '#', as in x.tgz#model.pb.")


def _models_among(files: Files, request: Identify) -> dict[str, SourceInfo]:
    """Returns every folder and every file that is a model or an archive, by its name."""
    models = {}
    for folder in sorted({_folder_of(name) for name in files}):
        if kind := folder_format(under(files, folder)):
            models[folder] = SourceInfo(format=kind, folder=folder)
    model_folders = tuple(models)
    for name, path in files.items():
        if name.startswith(model_folders):
            continue
        kind = format_of(path)
        if kind in IMPOSTORS or _compiled_for(path, request):
            continue
        if kind == "saved_model":
            raise BuildError(f"{name} is one part of a SavedModel.", "Name the whole folder, with variables/.")
        models[name] = SourceInfo(format=kind, main=PurePosixPath(name).name, folder=_folder_of(name))
    return models


def _refuse_other_file(path: Path, title: str, request: Identify) -> None:
    if accelerator := _compiled_for(path, request):
        raise BuildError(f"{title} is already compiled for {accelerator}.", "Name the model that it was made from.")
    refuse_impostor(format_of(path), title)


def _compiled_for(path: Path, request: Identify) -> str | None:
    """Returns the accelerator whose compiler wrote a file, if any did."""
    with path.open("rb") as file:
        head = file.read(512)
    for compiled in request.compiled:
        if re.match(compiled.start.encode(), head, re.DOTALL) and compiled.content.encode() in path.read_bytes():
            return compiled.accelerator
    return None


def _folder_of(name: str) -> str:
    """Returns a name's folder with its last slash, or nothing for a name at the top."""
    folder, slash, _ = name.rpartition("/")
    return folder + slash


def _external_data(onnx_file: Path, title: str) -> list[str]:
    names = external_data_of(onnx_file, title)
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            raise BuildError(
                f"{title} keeps weights in {name}, outside its folder.", "Export it with its data beside it."
            )
    return [str(PurePosixPath(name)) for name in names]


def _check_weights(kind: str, files: Files, trust: bool) -> None:
    """Refuses a folder whose weights were never downloaded, or are a pickle that the user has not trusted."""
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
