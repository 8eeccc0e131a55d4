"""The Hugging Face hub: a model's files, and the licence that it states."""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

from huggingface_hub import HfApi, constants, hf_hub_download

from toolchain.engine.observer import Activity
from toolchain.errors import BuildError, abbreviate, suggest, summarise
from toolchain.sources.external_data import external_data_of
from toolchain.sources.formats import format_of
from toolchain.sources.locations import Location
from toolchain.sources.lockfile import Pin
from toolchain.sources.transfer import CHECK_ADDRESS, PAUSES, http_client

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it warns of each further try
constants.HF_HUB_DISABLE_TELEMETRY = True
constants.HF_HUB_DISABLE_XET = True  # which keeps files of its own in the user's cache
constants.HF_HUB_DOWNLOAD_TIMEOUT = max(constants.HF_HUB_DOWNLOAD_TIMEOUT, 60)
constants.DOWNLOAD_CHUNK_SIZE = 2**16  # a break loses the chunk, and only a whole one earns further tries


def from_hub(location: Location, out: Path, pin: Pin | None, activity: Activity) -> str | None:
    http_client().close()  # refuses a bad proxy in our words
    repository = location.parts["repository"]
    wanted = location.parts["file"]
    kind = location.parts["kind"] or "model"
    folder = PurePosixPath(wanted).parent
    offered: list[str] = []
    if pin:
        revision = pin.revision
        files = [str(folder / name) for name in pin.files]
    else:
        try:
            asked = unquote(location.parts["revision"]) or None
            info = HfApi().repo_info(repository, revision=asked, repo_type=kind, timeout=60)
        except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
            raise BuildError(
                f"{location.address} could not be looked up: {summarise(error)}",
                f"Check the name, the network and any proxy. A private or gated {kind} needs HF_TOKEN.",
            ) from None
        revision = info.sha
        offered = [each.rfilename for each in getattr(info, "siblings", None) or ()]
        files = hub_files(location, offered)

    def get(file: str) -> Path:
        path = out / PurePosixPath(file).relative_to(folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        bar: Any = partial(_bar, activity, path.name)
        fetch = partial(hf_hub_download, repository, file, repo_type=kind, revision=revision, tqdm_class=bar)
        with tempfile.TemporaryDirectory(dir=out) as scratch:  # for the client's notes and cache
            pauses = iter(PAUSES)
            while True:
                try:
                    return Path(fetch(local_dir=scratch, cache_dir=scratch)).replace(path)
                except Exception as error:  # it tries again by itself, except after a server's error
                    status = getattr(getattr(error, "response", None), "status_code", 0)
                    if status < 500 or (pause := next(pauses, None)) is None:
                        raise _failure(f"{file} of {location.address}", kind, error) from None
                    time.sleep(pause)

    paths = [get(file) for file in files]
    if wanted and not pin and format_of(paths[0]) == "onnx":
        for weights in {str(folder / name) for name in external_data_of(paths[0], location.address)} & set(offered):
            if PurePosixPath(weights).is_relative_to(folder) and ".." not in weights.split("/"):
                get(weights)
    return revision


@contextmanager
def _bar(activity: Activity, name: str, total: int | None, initial: int, **_: object) -> Iterator[SimpleNamespace]:
    """As much of tqdm as the client uses."""

    def update(count: int) -> None:
        bar.n += count
        activity.progress(f"downloading {name}, MB", bar.n / 1e6, total and total / 1e6)

    yield (bar := SimpleNamespace(n=initial, update=update))


def _failure(title: str, kind: str, error: BaseException) -> BuildError:
    error = error.__cause__ or error  # the client's own words are about its cache
    answer = getattr(error, "response", None)
    problem = (
        f"the server answered {answer.status_code} {answer.reason_phrase}" if answer else summarise(error).rstrip(".")
    )
    denied = answer and answer.status_code in (401, 403)
    cure = f"If the {kind} is gated or private, accept its terms on the hub, and set HF_TOKEN to a token of yours."
    return BuildError(f"{title} could not be downloaded: {problem}.", cure if denied else CHECK_ADDRESS)


def hub_files(location: Location, offered: list[str]) -> list[str]:
    """The files of a repository that make up the model, but for an ONNX file's weights, which that file names."""
    if wanted := location.parts["file"]:
        if wanted not in offered:
            raise BuildError(f"{location.address}: the repository has no such file. {suggest(wanted, offered)}")
        return [wanted]
    if location.parts["kind"] not in ("", "model"):
        raise BuildError(
            f"{location.address} names no file.", f"Add one, such as an archive: it has {abbreviate(offered, 6)}."
        )
    top = [name for name in offered if "/" not in name]
    weights = [name for name in top if name.startswith("model") and ".safetensors" in name]
    weights = weights or [name for name in top if name.startswith("pytorch_model")]
    if weights and "config.json" in top:
        return weights + [name for name in top if name.endswith(("config.json", ".py"))]
    models = [name for name in offered if name.endswith((".onnx", ".tflite", ".keras", ".h5", ".pt"))]
    raise BuildError(
        f"{location.address} is neither a timm nor a transformers model.",
        f"Name a file in it, as in {location.address}/FILE" + (f": it has {abbreviate(models, 6)}." if models else "."),
    )


def with_statements(pin: Pin, repository: str) -> Pin:
    """Add the model's licence to its pin, and whether its repository is private."""
    try:
        info = HfApi().model_info(repository, revision=pin.revision, timeout=60)
    except Exception:  # the files are here, and a release says when it knows no licence
        return replace(pin, private=True)
    card = info.card_data
    name = card and card.get("license_name" if card.get("license") == "other" else "license")
    licence = name if isinstance(name, str) and name != "unknown" else None
    return replace(pin, license=licence, private=bool(info.private))
