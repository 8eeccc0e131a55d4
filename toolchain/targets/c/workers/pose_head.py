"""Describes the outputs of a model that gives one pose to the C library, in the terms that Python reads too."""

from collections.abc import Sequence

from toolchain.kinds.pose.board.pose_head import PoseHead
from toolchain.records.codec import Json
from toolchain.targets.c.workers.syntax import enumerator


def described_pose_head(head: PoseHead, results: Sequence[str]) -> Json:
    """Returns the members of an `ek_pose_head`. `results` names the tensors that it reads, in order."""
    parts = {name: {**part._asdict(), "output": results.index(part.output)} for name, part in head.parts.items()}
    return {
        "coding": enumerator("pose", head.coding),
        "scale": head.scale,
        "shift": head.shift,
        "refinement": enumerator("refinement", head.refinement),
        "cell": head.cell,
        **parts,
    }
