"""Writes the pictures of `edgekiln run`, in which a variant's answers stand beside the float model's."""

from pathlib import Path, PurePosixPath

from toolchain.board.answers import Answer, as_json, in_words
from toolchain.board.arrays import Array
from toolchain.board.drawing import Canvas, picture_among, side_by_side
from toolchain.board.imaging import Pillow
from toolchain.release.shown import ShownSample, ShownSamples


def save_shown(out: Path, samples: list[ShownSample]) -> None:
    (out / ShownSamples.FILE).parent.mkdir()
    ShownSamples(samples=samples).save(out)


def shown_image(
    out: Path, name: str, image: Array, *, ours: list[Answer], theirs: list[Answer], panels: list[Array]
) -> ShownSample:
    """Writes one image's panels side by side, and any output that is a picture too."""
    path = PurePosixPath(name)
    output = picture_among(ours)
    if output is None:
        picture = write_picture(out, path.with_suffix(".jpg"), side_by_side(panels))
    else:  # JPEG would lose more than a variant does
        height, width, _ = output.shape
        resized = Pillow().resized(image, (width, height), "bicubic", slice(0, width))
        picture = write_picture(out, path.with_suffix(".png"), side_by_side([painted(resized, [], "input"), *panels]))
    return ShownSample(
        title=name,
        about={"image": name},
        answers=list(map(as_json, ours)),
        float_answers=list(map(as_json, theirs)),
        lines=list(map(in_words, ours)),
        picture=picture,
        output=None if output is None else write_picture(out, path.with_suffix(".output.png"), output),
    )


def painted(image: Array, answers: list[Answer], title: str) -> Array:
    """Returns an image with its answers, under a title."""
    output = picture_among(answers)
    canvas = Canvas(image if output is None else output, Pillow())  # its size sets that of the title
    if output is None:
        canvas.paint(answers)
    canvas.add_line(title, above=True)
    return canvas.pixels


def write_picture(out: Path, name: PurePosixPath, pixels: Array) -> str:
    """Writes a picture under pictures/, and returns its name there."""
    path = out / "pictures" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    Pillow().write(path, pixels)
    return name.as_posix()
