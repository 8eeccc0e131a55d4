"""Tells what a file is from its bytes, whatever its name. It runs and unpickles nothing."""

import json
import mmap
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from toolchain.errors import BuildError
from toolchain.sources.archives import is_archive

UNPACKED = "files/"  # where `identify` puts what it takes out of an archive
# Files that are often taken for a model: what each is, and what to do.
IMPOSTORS = {
    "empty": ("is empty", "Download or export it again."),
    "lfs": (
        "is a Git LFS pointer, not the file itself",
        "Run `git lfs pull`, or use the file's download address.",
    ),
    "html": ("is a web page", "Use the address of the raw file, not of the page that shows it."),
    "cut": ("is cut short", "Download or export it again."),
    "npy": ("holds numpy arrays, not a model", "Arrays belong in a dataset's `source`."),
    "safetensors": (
        "holds weights without a graph",
        "Name the folder or hub model that also has config.json.",
    ),
    "unknown": (
        "is not a model in a format that edgekiln reads",
        "Use ONNX, Keras, SavedModel, a frozen .pb, TFLite, TorchScript, timm, transformers or Ultralytics.",
    ),
}
MAGIC = {
    b"version https://git-lfs": "lfs",
    b"\x89HDF\r\n": "keras",
    b"\x93NUMPY": "npy",
    **{bytes([0x80, protocol]): "pickle" for protocol in range(2, 6)},
}

# These are two of protobuf's wire types.
VARINT = 0
BYTES = 2


def format_of(path: Path) -> str:
    """Returns the name of a model's format, "archive", or a key of IMPOSTORS."""
    with path.open("rb") as file:
        head = file.read(512)
    if not head:
        return "empty"
    for start, kind in MAGIC.items():
        if head.startswith(start):
            return kind
    if head[4:8] == b"TFL3":
        return "tflite"
    if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)", head, re.IGNORECASE):
        return "html"
    if head[4:10] == b'\0\0\0\0{"':
        return "safetensors"
    if head.startswith(b"PK\x03\x04"):
        return _zip_format(path)
    if is_archive(path):
        return "archive"
    return _protobuf_format(path)


def folder_format(files: Mapping[str, Path]) -> str | None:
    """Returns the format of a model that is a whole folder, or None if these files are no such model."""
    if "saved_model.pb" in files:
        return "saved_model"
    has_weights = any(name.endswith((".safetensors", ".bin")) for name in files)
    if "config.json" not in files or not has_weights:
        return None
    try:
        config = json.loads(files["config.json"].read_bytes())
    except (ValueError, RecursionError) as error:
        raise BuildError(f"The model's config.json is not JSON: {error}.", "Download it again.") from None
    if "architecture" in config:
        return "timm"
    if "model_type" in config:
        return "transformers"
    return None


def refuse_impostor(kind: str, title: str) -> None:
    """Refuses a file whose format shows that it is no model, and says what it is."""
    if kind in IMPOSTORS:
        what, cure = IMPOSTORS[kind]
        raise BuildError(f"{title} {what}.", cure)


def _zip_format(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return "cut"
    inner = {name.partition("/")[2] for name in names}
    if "data.pkl" in inner:
        return "torchscript" if "constants.pkl" in inner else _pickle_format(path)
    if {"config.json", "metadata.json"} <= set(names):
        return "keras"
    return "archive"


def _pickle_format(path: Path) -> str:
    """Tells Ultralytics' checkpoints from others by the modules that they name. PyTorch does not compress a pickle."""
    with _mapped(path) as data:
        return "ultralytics" if data.find(b"ultralytics.nn.") >= 0 else "pickle"


def _protobuf_format(path: Path) -> str:
    """Tells ONNX and both TensorFlow formats, which are bare protobuf, apart by their top-level fields."""
    fields: list[tuple[int, int]] = []
    with _mapped(path) as data:
        position = 0
        size = len(data)
        while position < size:
            tag, position = _varint(data, position)
            number = tag >> 3
            wire = tag & 7
            if not 0 < number < 32 or wire not in (VARINT, BYTES):
                return "unknown"
            fields.append((number, wire))
            value, position = _varint(data, position)
            if wire == BYTES:  # The value is then the length of what follows.
                position += value
    if fields[0] == (1, VARINT) and (7, BYTES) in fields:
        kind = "onnx"
    elif set(fields) == {(1, VARINT), (2, BYTES)}:
        kind = "saved_model"
    elif fields[0] == (1, BYTES) and all(number <= 5 for number, _ in fields):
        kind = "frozen"
    else:
        return "unknown"
    return kind if position == size else "cut"


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    """Returns the integer at a position, and the position after it. That lies past the end if the integer is cut."""
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    return value, len(data) + 1


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
