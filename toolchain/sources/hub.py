"""Downloads a model's files from the Hugging Face hub, and asks for the licence that it states."""

import io
import logging
import re
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.utils.tqdm import tqdm

from toolchain.engine.observer import Activity
from toolchain.errors import BuildError, abbreviate, suggest, summarise
from toolchain.records.tokens import TOKENIZER, role_of
from toolchain.sources.external_data import external_data_of, load_bare
from toolchain.sources.formats import format_of
from toolchain.sources.generators import generating_architecture, refusal, refuse_generating_folder
from toolchain.sources.locations import Location
from toolchain.sources.lockfile import Pin
from toolchain.sources.text_files import COMPANIONS, CONFIG, MODULES, REPOSITORY, VOCABULARIES
from toolchain.sources.transfer import CHECK_ADDRESS, TIMEOUT, http_client

MODEL_ENDINGS = (".onnx", ".tflite", ".keras", ".h5", ".pt")

# The client warns of each further try, which would break into the build's progress display.
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """One revision of a repository, and the local folder that its files go to."""

    location: Location
    revision: str | None
    out: Path
    activity: Activity

    def download(self, file: str) -> Path:
        """Downloads one file. The client itself tries again, and resumes, where that can help."""
        path = self.out / _local_name(file, self.location)
        path.parent.mkdir(parents=True, exist_ok=True)
        progress: Any = partial(Progress, self.activity, path.name)  # The client takes any maker of bars.
        with tempfile.TemporaryDirectory(dir=self.out) as scratch:  # The client leaves notes beside its files.
            try:
                downloaded = hf_hub_download(
                    self.location.parts["repository"],
                    file,
                    repo_type=_kind_of(self.location),
                    revision=self.revision,
                    local_dir=scratch,
                    cache_dir=scratch,
                    tqdm_class=progress,
                )
            except Exception as error:  # The client raises its HTTP library's errors as well as its own.
                raise _failure(file, self.location, error) from None
            return Path(downloaded).replace(path)


class Progress(tqdm):
    """A progress bar for the client, which reports to the build and draws nothing itself."""

    def __init__(self, activity: Activity, file: str, **options: Any) -> None:
        self._activity = activity
        self._file = file
        super().__init__(file=io.StringIO(), **options)  # type: ignore[no-untyped-call]

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        total = self.total / 1e6 if self.total else None
        self._activity.progress(f"downloading {self._file}, MB", self.n / 1e6, total)


def from_hub(location: Location, out: Path, pin: Pin | None, activity: Activity) -> str | None:
    """Downloads the pinned files, or else those that make up the model, and returns their revision."""
    http_client().close()  # This refuses a bad proxy in our words.
    if pin:
        snapshot = Snapshot(location=location, revision=pin.revision, out=out, activity=activity)
        for name in pin.files:
            snapshot.download(_name_in_repository(name, location))
        return pin.revision

    revision, offered = _look_up(location)
    snapshot = Snapshot(location=location, revision=revision, out=out, activity=activity)
    files = hub_files(location, offered)
    if CONFIG in offered and _kind_of(location) == "model":
        _refuse_generator(snapshot)
    paths = [snapshot.download(file) for file in files]
    if location.parts["file"] and format_of(paths[0]) == "onnx":
        for file in _files_for_onnx(paths[0], location, offered):
            snapshot.download(file)
    return revision


def _refuse_generator(snapshot: Snapshot) -> None:
    """Refuses a model that generates text by its config.json, before its weights are downloaded."""
    location = snapshot.location
    wanted = PurePosixPath(location.parts["file"]).name
    if wanted and ("encoder" in wanted or not wanted.endswith(".onnx")):
        return
    with tempfile.TemporaryDirectory(dir=snapshot.out) as scratch:
        config = replace(snapshot, out=Path(scratch)).download(CONFIG)
        if not wanted:
            refuse_generating_folder(config, location.address)
        elif architecture := generating_architecture(config):
            raise refusal(location.address, f"it is part of a {architecture}")


def _files_for_onnx(onnx_file: Path, location: Location, offered: list[str]) -> list[str]:
    """Returns the files that an ONNX file needs: its external data, and a text model's tokenizer."""
    folder = _folder_of(location)
    weights = [folder / name for name in external_data_of(onnx_file, location.address)]
    files = [str(each) for each in weights if each.is_relative_to(folder) and ".." not in each.parts]
    home = folder if str(folder / TOKENIZER) in offered else PurePosixPath()
    if str(home / TOKENIZER) in offered:
        inputs = load_bare(onnx_file, location.address).graph.input
        if any(role_of(value.name) == "ids" for value in inputs):
            files += [str(home / name) for name in COMPANIONS]
    return [file for file in files if file in offered]


def hub_files(location: Location, offered: list[str]) -> list[str]:
    """Returns the files of a repository that make up the model, without an ONNX file's external data."""
    address = location.address
    if wanted := location.parts["file"]:
        if wanted not in offered:
            raise BuildError(f"{address}: the repository has no such file. {suggest(wanted, offered)}")
        return [wanted]
    if _kind_of(location) != "model":
        raise BuildError(f"{address} names no file.", f"Add one, such as an archive: it has {abbreviate(offered, 6)}.")

    top = [name for name in offered if "/" not in name]
    safetensors = [name for name in top if name.startswith("model") and ".safetensors" in name]
    pickles = [name for name in top if name.startswith("pytorch_model")]
    weights = safetensors or pickles
    if weights and "config.json" in top:
        return weights + [name for name in top if name.endswith(("config.json", ".py"))] + _text_files(offered)

    cure = f"Name a file in it, as in {address}/FILE"
    if models := [name for name in offered if name.endswith(MODEL_ENDINGS)]:
        cure += f": it has {abbreviate(models, 6)}"
    raise BuildError(f"{address} is neither a timm nor a transformers model.", f"{cure}.")


def _text_files(offered: list[str]) -> list[str]:
    """Returns a model's tokenizer, and the modules that sentence-transformers puts after its network."""
    wanted = [TOKENIZER] if TOKENIZER in offered else list(VOCABULARIES)
    if MODULES in offered:
        wanted += [MODULES, "config_sentence_transformers.json"]
        wanted += [name for name in offered if re.fullmatch(r"\d+_\w+/(config\.json|model\.safetensors)", name)]
    return [name for name in wanted if name in offered]


def with_statements(pin: Pin, repository: str) -> Pin:
    """Adds the model's licence to its pin, and whether its repository is private."""
    try:
        info = HfApi().model_info(repository, revision=pin.revision, timeout=TIMEOUT)
    except Exception:  # The files are here, and a release says when it knows no licence.
        return replace(pin, private=True)
    card: Any = info.card_data or {}
    licence = card.get("license")
    if licence == "other":
        licence = card.get("license_name")
    if not isinstance(licence, str) or licence == "unknown":
        licence = None
    return replace(pin, license=licence, private=bool(info.private))


def _look_up(location: Location) -> tuple[str | None, list[str]]:
    """Returns the commit that a location stands for, and the names of all its files."""
    kind = _kind_of(location)
    revision = unquote(location.parts["revision"]) or None
    try:
        info = HfApi().repo_info(location.parts["repository"], revision=revision, repo_type=kind, timeout=TIMEOUT)
    except Exception as error:
        raise BuildError(
            f"{location.address} could not be looked up: {summarise(error)}",
            f"Check the name, the network and any proxy. A private or gated {kind} needs HF_TOKEN.",
        ) from None
    siblings = getattr(info, "siblings", None) or ()
    return info.sha, [each.rfilename for each in siblings]


def _failure(file: str, location: Location, error: BaseException) -> BuildError:
    error = error.__cause__ or error  # The client's own words are about its cache.
    failed = f"{file} of {location.address} could not be downloaded"
    response = getattr(error, "response", None)
    if response is None:
        return BuildError(f"{failed}: {summarise(error).rstrip('.')}.", CHECK_ADDRESS)
    cure = CHECK_ADDRESS
    if response.status_code in (401, 403):
        kind = _kind_of(location)
        cure = f"If the {kind} is gated or private, accept its terms on the hub, and set HF_TOKEN to a token of yours."
    elif response.status_code >= 500:
        cure = "Build again later."
    return BuildError(f"{failed}: the server answered {response.status_code} {response.reason_phrase}.", cure)


def _kind_of(location: Location) -> str:
    return location.parts["kind"] or "model"


def _folder_of(location: Location) -> PurePosixPath:
    return PurePosixPath(location.parts["file"]).parent


def _local_name(file: str, location: Location) -> str:
    """Names a repository's file from the folder of the one that was asked for."""
    folder = _folder_of(location)
    path = PurePosixPath(file)
    return str(path.relative_to(folder)) if path.is_relative_to(folder) else REPOSITORY + file


def _name_in_repository(name: str, location: Location) -> str:
    if name.startswith(REPOSITORY):
        return name.removeprefix(REPOSITORY)
    return str(_folder_of(location) / name)
