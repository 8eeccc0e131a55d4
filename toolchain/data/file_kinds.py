"""Tells images, sounds and arrays apart by their names. Runs in the doit process, so it decodes nothing."""

from pathlib import Path

from toolchain.records.dataset import FileKind

# The lists have formats that cannot be decoded too: such files must be refused by name, and not passed over.
IMAGE_ENDINGS = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff",
    ".ppm", ".pgm", ".pnm", ".jp2", ".avif", ".heic", ".heif", ".jxl", ".dng",
)  # fmt: skip
SOUND_ENDINGS = (
    ".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".m4a", ".aac", ".wma",
)  # fmt: skip
ARRAY_ENDINGS = (".npy", ".npz")
SAMPLE_ENDINGS = IMAGE_ENDINGS + SOUND_ENDINGS + ARRAY_ENDINGS
TEXT_ENDINGS = (".txt", ".csv", ".tsv", ".json", ".xml", ".md", ".yaml", ".yml")
IMAGE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")  # the first bytes of a JPEG file, and of a PNG file


def is_image(name: str, path: Path) -> bool:
    """Tells whether a file is an image, by its first bytes if its ending does not say."""
    if name.lower().endswith(SAMPLE_ENDINGS + TEXT_ENDINGS):
        return name.lower().endswith(IMAGE_ENDINGS)
    with path.open("rb") as file:
        return file.read(4).startswith(IMAGE_SIGNATURES)


def is_sound(name: str) -> bool:
    return name.lower().endswith(SOUND_ENDINGS)


def is_array(name: str) -> bool:
    return name.lower().endswith(ARRAY_ENDINGS)


def is_text(name: str) -> bool:
    return name.lower().endswith(".txt")


def has_sample_ending(name: str) -> bool:
    return name.lower().endswith(SAMPLE_ENDINGS)


def kind_of(name: str, path: Path) -> FileKind | None:
    """Returns the kind of sample that a file is, if any. Only reading them shows whether arrays hold pixels."""
    if is_sound(name):
        return "sounds"
    if is_array(name):
        return "arrays"
    return "images" if is_image(name, path) else None
