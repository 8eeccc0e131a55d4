"""Finds the dataset's file that a label file means."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from toolchain.data.listing import folded


class Matcher:
    """Forgives letter case, slashes, leading folders and a missing ending, as long as one file fits."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names)
        self._by_last_part: defaultdict[str, list[str]] = defaultdict(list)
        for name in sorted(self._exact):
            last = PurePosixPath(folded(name))
            for key in {last.name, last.stem}:
                self._by_last_part[key].append(name)

    def __call__(self, written: str) -> str | None:
        if written in self._exact:
            return written
        *folders, last = _parts(written) or [""]
        fitting: defaultdict[int, list[str]] = defaultdict(list)
        for name in self._by_last_part.get(last, ()):
            shared = list(zip(reversed(folders), reversed(_parts(name)[:-1]), strict=False))
            if all(ours == theirs for ours, theirs in shared):
                fitting[len(shared)].append(name)
        best = fitting[max(fitting)] if fitting else []
        return best[0] if len(best) == 1 else None


def _parts(name: str) -> list[str]:
    return [part for part in folded(name).replace("\\", "/").split("/") if part not in ("", ".", "..")]
