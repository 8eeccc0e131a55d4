from toolchain.kinds.base import COMMON, Kind, classes_in_one_row
from toolchain.records.source import Signature


def _fits(model: Signature) -> bool:
    """Tells whether the model's only output is one row of scores."""
    shape, *other_shapes = model.final_shapes.values()
    if other_shapes:
        return False
    batch = shape[:1]
    starts_with_batch = batch == [1] or any(each.shape[:1] == batch for each in model.inputs)
    is_pooled_map = len(shape) == 4 and shape[2:] == [1, 1]
    return starts_with_batch and (len(shape) == 2 or is_pooled_map)


KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:MovedProbability",
    difference=f"{__package__}.workers.difference:TopClasses",
    reader=f"{__package__}.workers.reader:OneClassReader",
    answers=f"{__package__}.board.answers:best_classes",
    fits=_fits,
    evidence=f"{COMMON}.evidence:same_classes",
    preset="imagenet",
    yes_class=1,
    class_count=classes_in_one_row,
)
