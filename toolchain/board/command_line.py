"""The command line of a bundle's predict.py."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path

from toolchain.board.answers import as_json, in_words
from toolchain.board.interpreter import SHOWN
from toolchain.board.predictor import BundlePredictor


def main(predictor_class: Callable[..., BundlePredictor]) -> int:
    parser = argparse.ArgumentParser(description="Prints what a model of this bundle finds in images.")
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    parser.add_argument("--model", help="which one, where the bundle has several")
    parser.add_argument("--unit", help="which accelerator or core, where there are several")
    parser.add_argument("--min-score", type=float, default=SHOWN, help=f"of an object; default: {SHOWN}")
    parser.add_argument("--draw", metavar="FILE", help="write a picture of one image's answers")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each image")
    options, subject = parser.parse_args(), "the model"
    if options.draw and len(options.images) > 1:
        parser.error("--draw takes one image")
    if options.draw and Path(options.draw).resolve() == Path(options.images[0]).resolve():
        parser.error("--draw would write over the image")
    try:
        predictor = predictor_class(options.model, options.unit)
        for subject in options.images:
            answers = predictor(subject, options.min_score)
            lines = "\n  ".join([subject, *(list(map(in_words, answers)) or ["nothing"])])
            print(json.dumps({"image": subject, "answers": list(map(as_json, answers))}) if options.json else lines)
        if options.draw:
            subject = options.draw
            predictor.draw(options.images[0], answers, options.draw)
        predictor.close()
    except ImportError as error:
        parser.exit(1, f"predict.py cannot start: {error}. README.md says what it needs.\n")
    except Exception as error:  # vendors' errors share no base class
        parser.exit(1, f"error: {subject}: {error}\n")
    return 0
