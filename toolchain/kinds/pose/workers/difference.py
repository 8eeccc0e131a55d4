from collections.abc import Iterable, Sequence

from toolchain.board.arrays import Tensors
from toolchain.kinds.detection.workers.difference import LostAndNewBoxes
from toolchain.kinds.pose.workers.single.difference import MovedPose
from toolchain.kinds.pose.workers.single.reader import SinglePoseReader
from toolchain.kinds.workers.difference import Differences
from toolchain.kinds.workers.reader import OutputReader


def differences_for(reader: OutputReader, references: Iterable[Tensors], names: Sequence[str]) -> Differences:
    """Gives what the report shows of one pose, or of a detector's poses."""
    kind = MovedPose if isinstance(reader, SinglePoseReader) else LostAndNewBoxes
    return kind(reader, references, names)
