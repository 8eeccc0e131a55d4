"""Masks as people export them. Those without a class number in each pixel are written again with one."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import PurePosixPath
from typing import Any

from PIL import Image, ImageChops

from toolchain.data.workers.images import opened
from toolchain.data.workers.labels.class_files import Colour, colour_map
from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError, abbreviate
from toolchain.records.files import EvalFiles

UNLABELLED = 255
BLACK = (0, 0, 0)
MOST_COLOURS = 2**16
LEAST_GRAY = 50  # masks that have 255, and no class from 1 to this, were drawn to be looked at
BLUR = 32  # how far from black and from white smoothing leaves most of a binary mask

Conversion = Callable[[Image.Image], Image.Image]


def voc_colour(number: int) -> Colour:
    """Gives Pascal VOC's colour for a class. Its bits are dealt out to red, green and blue, from their highest down."""
    bands = [0, 0, 0]
    for position in range(9):
        turn, band = divmod(position, 3)
        bit = (number >> position) & 1
        bands[band] |= bit << (7 - turn)
    red, green, blue = bands
    return red, green, blue


VOC_CLASSES = {voc_colour(number): number for number in range(256)}


class Census:
    """What all the masks hold. One alone could not tell: its 255 may be an object, or a part without a label."""

    def __init__(self) -> None:
        self.values: Counter[int] = Counter()  # pixels by gray level or by palette index
        self.first_with: dict[int, str] = {}  # the first mask that has each of those
        self.colours: dict[Colour, str] = {}  # with the first mask that has each
        self.in_colour = False  # only colours tell the classes apart
        self.has_bands = False
        self._palette: dict[int, Colour] = {}

    def add(self, mask: Image.Image, title: str) -> None:
        """Counts one mask's values and colours."""
        colours: dict[Colour, int] = _counts(mask.convert("RGB"), title)
        values: dict[int, int] = _counts(_plane(mask), title)
        self.colours = dict.fromkeys(colours, title) | self.colours
        self.first_with = dict.fromkeys(values, title) | self.first_with
        self.has_bands |= len(mask.getbands()) > 1
        self.values.update(values)
        if mask.mode == "P":  # a program that shrinks PNG files gives each its own palette
            palette = bytes(mask.getpalette() or ()).ljust(3 * 256, b"\0")
            for index in values:
                red, green, blue = palette[3 * index : 3 * index + 3]
                colour = (red, green, blue)
                if self._palette.setdefault(index, colour) != colour:
                    self.in_colour = True
        else:
            self.in_colour |= any(len(set(colour)) > 1 for colour in colours)

    @property
    def is_binary(self) -> bool:
        """Whether the masks are black and white, perhaps with smoothed edges."""
        if self.values.keys() - {0} in ({255}, {2**16 - 1}):
            return True
        at_the_ends = sum(count for value, count in self.values.items() if not BLUR <= value <= 255 - BLUR)
        is_smoothed = any(255 - BLUR < value < 255 for value in self.values) and max(self.values) == 255
        return is_smoothed and at_the_ends > 0.9 * self.values.total()


def read_masks(given: Labelling) -> Found:
    """Finds each image's mask, whose name is its label. A mask that is written again has that name under masks/."""
    given = given.without("SegmentationObject")  # beside SegmentationClass, and with a number for each object
    masks = given.beside_images(".png", ".tif", ".tiff", ".bmp", ".gif")
    used = {name: masks[name] for name in given.sizes if name in masks}
    census = Census()
    for image, name in tracked(used.items(), "checking masks", len(used)):
        with opened(given.files[name], given.title_of(name)) as mask:
            if mask.size != given.sizes[image]:
                raise BuildError(f"{given.title_of(name)} is not a mask for {image}.", "A mask has its image's size.")
            census.add(mask, given.title_of(name))

    legends = [name for name in given.files if PurePosixPath(name).name.lower() == "labelmap.txt"]
    legend = colour_map(given.text(given.the_one(legends))[0]) if legends else {}
    if not legend and given.classes:
        legend = given.classes.colours
    convert, places = _conversion(census, legend, given)
    if convert:
        for name in used.values():
            (given.out / EvalFiles.MASKS / name).parent.mkdir(parents=True, exist_ok=True)
            with opened(given.files[name], given.title_of(name)) as mask:
                convert(mask).save(given.out / EvalFiles.MASKS / name, "PNG")
    offset = given.request.offset
    shifted = {number + offset: title for number, title in places.items() if number != UNLABELLED}
    return Found(
        masks,
        names=list(legend.values()) if legend and not given.classes else None,
        shape="mask",
        places={number: title for number, title in shifted.items() if number >= 0},  # the others are passed over
    )


def _conversion(
    census: Census, legend: Mapping[Colour, str], given: Labelling
) -> tuple[Conversion | None, dict[int, str]]:
    """Gives the function that puts a class number in each pixel, if one is needed, and a mask that has each class."""
    if census.in_colour or (legend and census.colours.keys() <= legend.keys()):
        classes = _classes_by_colour(census, legend, given)
        places = {number: census.colours[colour] for colour, number in classes.items()}
        return lambda mask: _painted(mask.convert("RGB"), classes), places
    if census.is_binary:
        places = {int(value > 127): title for value, title in census.first_with.items()}
        return lambda mask: _plane(mask).convert("L").point(lambda value: int(value > 127)), places
    _check_for_gray_levels(census, given)
    conversion = _plane if census.has_bands else None
    return conversion, census.first_with


def _check_for_gray_levels(census: Census, given: Labelling) -> None:
    """Refuses masks that were drawn in gray levels.

    Their order tells nothing of the model's classes, and as class numbers the brightest would be passed over.
    """
    levels = sorted(census.values.keys() - {0, UNLABELLED})
    are_classes = given.classes and all(level in given.classes.names for level in levels)
    if UNLABELLED in census.values and levels[0] >= LEAST_GRAY and not are_classes:
        raise BuildError(
            f"{census.first_with[levels[0]]} and the other masks hold "
            f"{abbreviate(map(str, sorted(census.values)), 6)}, which look like gray levels.",
            "Save a class number in each pixel, or put a labelmap.txt beside them with a line such as "
            "`road:128,128,128::` for each class. If they are class numbers, set `classes` to their names.",
        )


def _classes_by_colour(census: Census, legend: Mapping[Colour, str], given: Labelling) -> dict[Colour, int]:
    """Gives the class of each colour in the masks: by the legend, as Pascal VOC does, or as black and one other."""
    classes = given.classes
    present = census.colours.keys()
    if legend:
        known = {voc_colour(UNLABELLED): UNLABELLED} | {
            colour: classes.number(name, given.title) if classes else number
            for number, (colour, name) in enumerate(legend.items())
            if colour in present
        }
    elif present <= VOC_CLASSES.keys() or len(present - {BLACK}) > 1:
        known = VOC_CLASSES
    else:
        known = {colour: int(colour != BLACK) for colour in present}
    if strange := sorted(present - known.keys()):
        raise BuildError(
            f"{census.colours[strange[0]]} has the colour {strange[0]}, which stands for no class.",
            "Save masks with a class number in each pixel, or put a labelmap.txt beside them, as CVAT does.",
        )
    return {colour: known[colour] for colour in present}


def _painted(mask: Image.Image, classes: Mapping[Colour, int]) -> Image.Image:
    """Replaces each colour with the number of its class."""
    numbers = Image.new("L", mask.size)
    bands = mask.split()
    for colour in _counts(mask, ""):
        in_each_band = [_where_equal(band, level) for band, level in zip(bands, colour, strict=True)]
        numbers.paste(classes[colour], mask=reduce(ImageChops.darker, in_each_band))
    return numbers


def _where_equal(band: Image.Image, level: int) -> Image.Image:
    """Gives a mask that is white where a band has this level."""
    table = [0] * 256
    table[level] = 255
    return band.point(table)


def _plane(mask: Image.Image) -> Image.Image:
    """Gives a mask's gray levels or palette indexes."""
    if mask.mode == "P":
        return Image.frombytes("L", mask.size, mask.tobytes())
    return mask.convert("I" if mask.mode.startswith("I") else "L")


def _counts(image: Image.Image, title: str) -> dict[Any, int]:
    """Counts the pixels of each value or colour."""
    if (counted := image.getcolors(MOST_COLOURS)) is None:
        raise BuildError(f"{title} has too many colours to be a mask.", "Set `labels` to the folder of masks.")
    return {value: count for count, value in counted}
