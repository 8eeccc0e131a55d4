"""Draws seeded pictures of printed notes into texts/, with labels as PaddleOCR writes them. It needs Pillow."""

import cmath
import json
import math
import random
import string
from pathlib import Path

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

SIZE = (960, 384)
MARGIN = 30
LONGEST = 80  # characters in a line
WORDS = """
    Total due by the order of and for with from invoice payment delivery account number please keep this receipt
    January March July October Monday Friday street station parcel weight price quantity discount balance signed
    EUR USD VAT kg boxes returned within days office opening hours Zurich Oslo Quebec Nairobi express shipping
"""


def write_pages(folder, count, seed):
    """Writes so many pictures, and their label.txt."""
    dice = random.Random(seed)
    folder.mkdir(parents=True, exist_ok=True)
    labels = []
    for number in range(count):
        page, lines = _printed(dice)
        _photographed(dice, page, lines).save(folder / f"{number}.jpg", quality=85)
        labels.append(f"{number}.jpg\t{json.dumps(lines)}\n")
    (folder / "label.txt").write_text("".join(labels))


def _printed(dice):
    """Gives a page with three lines, and their labels."""
    light = tuple(dice.randint(190, 255) for _ in range(3))
    dark = tuple(dice.randint(0, 70) for _ in range(3))
    paper, ink = (light, dark) if dice.random() < 0.8 else (dark, light)
    page = Image.new("RGB", SIZE, paper)
    pen = ImageDraw.Draw(page)
    lines = []
    for row in sorted(dice.sample(range(50, SIZE[1] - 80, 52), 3)):
        text = _sentence(dice)
        size = dice.randint(20, 34)
        while ImageFont.load_default(size).getlength(text) > SIZE[0] - 2 * MARGIN:
            size -= 1
        font = ImageFont.load_default(size)
        corner = (dice.uniform(MARGIN, SIZE[0] - MARGIN - font.getlength(text)), row)
        pen.text(corner, text, ink, font)
        left, top, right, bottom = pen.textbbox(corner, text, font)
        # With a little room around it, as people draw them.
        points = [[left - 4, top - 4], [right + 4, top - 4], [right + 4, bottom + 4], [left - 4, bottom + 4]]
        lines.append({"transcription": text, "points": points})
    return page, lines


def _sentence(dice):
    words = [_word(dice) for _ in range(LONGEST // 2)]
    return " ".join(words)[: dice.randint(8, LONGEST)].strip()


def _word(dice):
    chance = dice.random()
    if chance < 0.12:
        return f"{dice.uniform(0, 20000):,.2f}"
    if chance < 0.2:
        return f"{''.join(dice.choices(string.ascii_uppercase, k=2))}-{dice.randint(100, 99999)}"
    return dice.choice(WORDS.split())


def _photographed(dice, page, lines):
    """Turns the page a little with its labels, lights it unevenly and blurs it."""
    degrees = dice.uniform(-3, 3)
    centre = complex(*SIZE) / 2
    turn = cmath.rect(1, -math.radians(degrees))
    for line in lines:
        turned = [centre + (complex(*point) - centre) * turn for point in line["points"]]
        line["points"] = [[round(each.real), round(each.imag)] for each in turned]
    photo = page.rotate(degrees, Image.Resampling.BICUBIC, fillcolor=page.getpixel((0, 0)))
    corners = Image.frombytes("L", (2, 2), bytes(dice.randint(170, 255) for _ in range(4)))
    light = corners.resize(SIZE, Image.Resampling.BILINEAR).convert("RGB")
    return ImageChops.multiply(photo, light).filter(ImageFilter.GaussianBlur(dice.random()))


if __name__ == "__main__":
    texts = Path(__file__).with_name("texts")
    write_pages(texts / "calibration", count=24, seed=0)
    write_pages(texts / "validation", count=30, seed=1)
