"""Seeded pictures of printed words, for the OCR models."""

import random
import string

from PIL import Image, ImageDraw, ImageFilter, ImageFont

COUNTS = {"calibration": 48, "validation": 48}


def write_texts(folder):
    dice = random.Random(0)
    for kind, draw in (("pages", _page), ("lines", _line)):
        for use, count in COUNTS.items():
            (folder / kind / use).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                draw(dice).filter(ImageFilter.GaussianBlur(dice.random())).save(folder / kind / use / f"{number}.png")


def _page(dice):
    image, ink = _paper(dice, (320, 320))
    for top in range(dice.randint(5, 30), 290, 45):
        if dice.random() < 0.8:
            _print(dice, image, (dice.randint(4, 90), top), dice.randint(14, 28), ink)
    return image


def _line(dice):
    image, ink = _paper(dice, (320, 48))
    _print(dice, image, (4, 4), dice.randint(28, 36), ink)
    return image


def _paper(dice, size):
    light, dark = (tuple(dice.randint(low, low + 80) for _ in range(3)) for low in (175, 0))
    paper, ink = (light, dark) if dice.random() < 0.8 else (dark, light)
    return Image.new("RGB", size, paper), ink


def _print(dice, image, corner, size, ink):
    alphabets = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
    words = ("".join(dice.choices(dice.choice(alphabets), k=dice.randint(3, 6))) for _ in range(2))
    ImageDraw.Draw(image).text(corner, " ".join(words), ink, ImageFont.load_default(size))
