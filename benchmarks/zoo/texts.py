"""Draws seeded pictures of printed words, with label lists as PaddleOCR writes them."""

import json
import random
import string

from PIL import Image, ImageDraw, ImageFilter, ImageFont


def write_texts(folder, calibration=48, validation=200):
    """Each of pages/ and lines/ gets calibration/ and validation/, with a label.txt in both."""
    dice = random.Random(0)
    for kind, draw in (("pages", _page), ("lines", _line)):
        for use, count in (("calibration", calibration), ("validation", validation)):
            (folder / kind / use).mkdir(parents=True, exist_ok=True)
            lines = []
            for number in range(count):
                image, label = draw(dice)
                image.filter(ImageFilter.GaussianBlur(dice.random())).save(folder / kind / use / f"{number}.png")
                lines.append(f"{number}.png\t{label}\n")
            (folder / kind / use / "label.txt").write_text("".join(lines))


def _page(dice):
    image, ink = _paper(dice, (320, 320))
    tops = [top for top in range(dice.randint(5, 30), 290, 45) if dice.random() < 0.8]
    return image, json.dumps(
        [_print(dice, image, (dice.randint(4, 90), top), dice.randint(14, 28), ink) for top in tops]
    )


def _line(dice):
    image, ink = _paper(dice, (400, 48))
    printed = _print(dice, image, (4, 4), dice.randint(28, 36), ink)
    return image.crop((0, 0, printed["points"][1][0] + 4, 48)), printed["transcription"]


def _paper(dice, size):
    light, dark = (tuple(dice.randint(low, low + 80) for _ in range(3)) for low in (175, 0))
    paper, ink = (light, dark) if dice.random() < 0.8 else (dark, light)
    return Image.new("RGB", size, paper), ink


def _print(dice, image, corner, size, ink):
    alphabets = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
    text = " ".join("".join(dice.choices(dice.choice(alphabets), k=dice.randint(3, 6))) for _ in range(2))
    pen = ImageDraw.Draw(image)
    font = ImageFont.load_default(size)
    pen.text(corner, text, ink, font)
    left, top, right, bottom = pen.textbbox(corner, text, font)
    left, top, right, bottom = left - 2, top - 2, min(right + 2, image.width), bottom + 2  # as people draw them
    return {"transcription": text, "points": [[left, top], [right, top], [right, bottom], [left, bottom]]}
