from collections.abc import Sequence

from toolchain.board.arrays import Tensors
from toolchain.kinds.detection.workers import loss as of_objects
from toolchain.kinds.pose.workers.reader import PoseReader
from toolchain.kinds.pose.workers.single.loss import MovedKeypoints
from toolchain.kinds.pose.workers.single.reader import SinglePoseReader
from toolchain.kinds.workers.loss import Loss


def loss_for(reader: PoseReader | SinglePoseReader, floats: Sequence[Tensors]) -> Loss:
    """Gives the loss of a detector's poses or of one pose, or that of plain values if the float model finds none."""
    if isinstance(reader, PoseReader):
        return of_objects.loss_for(reader, floats)
    finds = any((reader.decode(each)[:, 4] > of_objects.FAINT).any() for each in floats)
    return MovedKeypoints(reader, floats) if finds else Loss(reader, floats)
