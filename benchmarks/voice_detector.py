"""Builds Silero's voice detector with default settings, and compares its bundles with the source.

Usage: .venv/bin/python benchmarks/voice_detector.py [--seen FOLDER --unseen FOLDER] [--keep FOLDER]
The build gets the WAV files in --seen, and the comparison those in --unseen. Without them, espeak-ng speaks both.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from costs import REPOSITORY

sys.path.insert(0, str(REPOSITORY / "tests"))
from kit import voices
from kit.project import Project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seen", type=Path)
    parser.add_argument("--unseen", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the project and its store")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        seen = options.seen or voices.speak(scratch / "seen", 40, seed=0, phrases=3)
        unseen = options.unseen or voices.speak(scratch / "unseen", 20, seed=1, phrases=3)
        folder = (options.keep or scratch).resolve()
        project = Project(folder / "project", folder / "store")
        project.write("models.toml", voices.PROJECT.format(recordings=seen.resolve()))
        project.doit("build")
        for each in voices.agreements(project, unseen, scratch):
            result = project.results()["vad", each.variant]
            print(
                f"{each.variant} ({result.get('point') or result['precision']}), volume {each.gain:g}: "
                f"agrees on {each.same:.1%} of {each.windows:,} windows, of which {each.speech:.0%} are speech"
            )


if __name__ == "__main__":
    main()
