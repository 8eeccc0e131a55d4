"""Settles how an input's pictures are prepared, from the source's own preprocessing and models.toml."""

from dataclasses import replace

from toolchain.config.presets import PRESETS, RAW
from toolchain.data.requests import SettleContract
from toolchain.data.workers.front_ends.base import Asked
from toolchain.errors import BuildError
from toolchain.records.contract import Input, Picture
from toolchain.records.source import Preprocessing, Signature, SourceInput

DEFAULTS = Preprocessing(
    resize="stretch",
    crop_fraction=0.875,
    interpolation="bilinear",
    anchor="center",
    pad=114,
    mean=0.0,
    std=1.0,
)
PIXEL_TYPES = ("uint8", "int32", "int64")  # an input of whole numbers can only take the pixels as they are
NARROWEST_RANGE = 0.3  # from black to white. A scale for 10 bits leaves 0.25
USUAL_OVERLAP = 2  # times a line's height: some four letters, or two Chinese characters
MOST_OVERLAP = 0.75  # of the input's width
TILES = Preprocessing(resize="tile", interpolation="bicubic")
TILE_OVERLAP = 32  # pixels, of which each tile drops the 8 at its edge


def as_picture(spec: Input, settings: Preprocessing, where: str, bits: int | None = None) -> Input:
    """Returns the input with these settings, and defaults for the rest. `where` names the settings in messages."""
    _, channels, height, width = spec.shape
    color = settings.color or ("gray" if channels == 1 else "rgb")
    if (color == "gray") != (channels == 1):
        raise BuildError(
            f"{where}.color is {color!r}, but the model takes {channels} channel(s).", "Correct or remove it."
        )

    def per_channel(key: str, given: float | tuple[float, ...]) -> tuple[float, ...]:
        values = given if isinstance(given, tuple) else (given,)
        if len(values) not in (1, channels):
            cure = f"Give one, or one for each of {channels} channel(s)."
            raise BuildError(f"{where}.{key} has {len(values)} numbers.", cure)
        return tuple(map(float, values)) * (channels // len(values))

    settings = DEFAULTS | Preprocessing(antialias=settings.resize == "crop") | settings
    assert settings.resize and settings.crop_fraction and settings.interpolation and settings.anchor
    assert settings.pad is not None and settings.mean is not None and settings.std is not None
    picture = Picture(
        width=width,
        height=height,
        color=color,
        resize=settings.resize,
        crop_fraction=settings.crop_fraction,
        interpolation=settings.interpolation,
        antialias=bool(settings.antialias),
        anchor=settings.anchor,
        pad=settings.pad,
        bits=bits,
        overlap=settings.overlap,
    )
    return replace(
        spec,
        picture=picture,
        scale=float(settings.scale or 1),
        mean=per_channel("mean", settings.mean),
        std=per_channel("std", settings.std),
    )


def with_windows(spec: Input, where: str, *, reads_lines: bool) -> Input:
    """Settles by how much the windows of a long line overlap. Only a model that `reads_lines` has any."""
    picture = spec.picture
    assert picture
    overlap = picture.overlap
    if overlap and not reads_lines:
        raise BuildError(
            f"{where}.overlap is set, but this model's pictures are not cut into pieces.",
            'Remove it. It is for `resize = "tile"`, and for `text_recognition` with a decoder and one input.',
        )
    if overlap and overlap > MOST_OVERLAP * picture.width:
        raise BuildError(
            f"{where}.overlap is {overlap}, and the input is only {picture.width} pixels wide.",
            f"Set it to {int(MOST_OVERLAP * picture.width)} or less.",
        )
    if overlap is None and reads_lines:
        overlap = min(USUAL_OVERLAP * picture.height, picture.width // 2)
    return replace(spec, picture=replace(picture, overlap=overlap or None))


def with_tiles(spec: Input, where: str) -> Input:
    """Settles by how much the tiles of a large picture overlap."""
    picture = spec.picture
    assert picture
    side = min(picture.width, picture.height)
    overlap = min(TILE_OVERLAP, side // 4) if picture.overlap is None else picture.overlap
    if overlap > side // 2:
        raise BuildError(
            f"{where}.overlap is {overlap}, and a tile is only {picture.width} x {picture.height}.",
            f"Set it to {side // 2} or less, or raise `size`.",
        )
    return replace(spec, picture=replace(picture, overlap=overlap))


def _with_pieces(spec: Input, where: str, request: SettleContract, *, is_only_input: bool) -> Input:
    assert spec.picture
    resize = spec.picture.resize
    if request.gives_picture and resize in ("crop", "line"):
        raise BuildError(
            f"{request.model} gives a picture, but its images are resized by {resize!r}, which loses a part of them.",
            f'Set `resize` to "tile", "stretch" or "letterbox" under [models.{request.model}.input].',
        )
    if resize != "tile":
        return with_windows(spec, where, reads_lines=request.reads_lines and is_only_input)
    if not (request.gives_picture and is_only_input):
        raise BuildError(
            f"{where}.resize is 'tile', but nothing could join this model's outputs.",
            "Tiles are for `image_to_image`, with a decoder and one input.",
        )
    return with_tiles(spec, where)


def settle_picture(asked: Asked) -> Input:
    """Settles a picture's input. Key by key, the user overrules the source's graph, and that its exporter's notes."""
    source = asked.source
    found = asked.signature
    request = asked.request
    chosen = asked.settings.picture or Preprocessing()
    if not source.is_image:
        raise BuildError(
            f"models.toml: {asked.table} is for a picture, but the input has shape {source.source_shape}.",
            "A picture has four axes, and one or three channels. For any other input, remove the picture's keys.",
        )
    if source.shape[0] != 1:
        cure = "Export it with a batch of 1, or an open one."
        raise BuildError(f"{request.model} takes {source.shape[0]} images at a time.", cure)
    settings = Preprocessing(anchor=request.anchor)
    if source.dtype in PIXEL_TYPES:
        settings |= RAW
    settings |= found.noted.preprocessing or Preprocessing()
    settings |= brought_by_source(source, found)
    if request.tiles and len(found.inputs) == 1:
        settings |= TILES
    settings |= chosen
    if not settings.normalises:
        raise BuildError(
            f"Neither {request.model} nor models.toml says how pixels are scaled for its input {source.name!r}.",
            f"Set `preset` under [{asked.table}] as the model was trained: `unit` for 0 to 1, `tf` for "
            f"-1 to 1, `torch` for ImageNet's mean and deviation, or `raw` for 0 to 255. The presets are "
            f"{', '.join(PRESETS)}. Or set `scale`, `mean` and `std`. `edgekiln init` tries them on your images. "
            f"If it takes no picture, add an empty table [models.{request.model}.feed.{source.name}].",
        )

    where = f"models.toml: {asked.table}"
    spec = as_picture(asked.spec, settings, where, request.bits)
    spec = _with_pieces(spec, where, request, is_only_input=len(found.inputs) == 1)
    if chosen.normalises:
        _refuse_unlikely_scaling(spec, settings, where)
    return spec


def brought_by_source(source: SourceInput, found: Signature) -> Preprocessing:
    """Returns what the source says of this picture. The scale of the first one's bytes is for no other."""
    first = found.image
    if first is None or first is source or not (first.pixels or source.pixels):
        return found.preprocessing
    return source.pixels or Preprocessing()


def _refuse_unlikely_scaling(spec: Input, settings: Preprocessing, where: str) -> None:
    """Refuses numbers that were meant for other pixels than 0 to 255. They would spoil the float model too."""
    formula = f"(pixel * {spec.scale:.6g} - {spec.mean[0]:g}) / {spec.std[0]:g}"
    is_for_deep_pixels = spec.scale < 1 / 1000 and min(spec.std) > 255 * spec.scale
    if is_for_deep_pixels or 255 * spec.scale / min(spec.std) < NARROWEST_RANGE:
        raise BuildError(
            f"{where} gives the model {formula}, which leaves only {_value_range(spec)} from black to white.",
            "Pixels are always from 0 to 255, also those of 16-bit files, so `value / 65535` in training is "
            '`preset = "unit"` here. If the `mean` and `std` came from the source, set them too.',
        )
    if settings.scale is None and any(0 < each < 1 for each in (*spec.mean, *spec.std)):
        raise BuildError(
            f"{where} has a `mean` or `std` for pixels from 0 to 1, but no `scale`, so the model would get {formula}.",
            'Add `preset = "unit"`, or `scale = 1` if that is meant.',
        )


def describe_picture(spec: Input) -> str:
    picture = spec.picture
    assert picture
    depth = f" from {picture.bits} bits" if picture.bits else ""
    framing = picture.resize + (f", overlap {picture.overlap}" if picture.overlap else "")
    return f"{picture.width}x{picture.height} {picture.color}{depth}, {framing}, values {_value_range(spec)}"


def _value_range(spec: Input) -> str:
    channels = list(zip(spec.mean, spec.std, strict=True))
    ends = [(pixel * spec.scale - mean) / std for pixel in (0, 255) for mean, std in channels]
    return f"{min(ends):.3g} to {max(ends):.3g}"
