"""The first half of the hybrid route, which is the same for chips with one NPU."""

from contextlib import suppress
from pathlib import Path

from toolchain.targets.rknn.requests import Approach, Fuse, Matching
from toolchain.targets.rknn.workers import hybrid
from toolchain.targets.rknn.workers.attempts import Attempts
from toolchain.targets.rknn.workers.network import Network
from toolchain.targets.rknn.workers.toolkit import write_fused
from toolchain.targets.workers.isolation import FOLDER, AttemptError


def fuse(out: Path, request: Fuse) -> str:
    """Writes the hybrid route's files, if the toolkit gets so far.

    It never fails: the compiling step knows other ways, and what to say if none works.
    """
    attempts = Attempts([Approach("hybrid")])
    summary = "left to the compiling step"
    with suppress(AttemptError):
        attempts.without_failing_rules(0, write_fused, Network.read(request), doing="fusing")
        for name in (*hybrid.FILES, Matching.FILE):
            (FOLDER / name).rename(out / name)
        summary = "ready to compile"
    attempts.approaches[0].save(out)
    return summary
