from toolchain.kinds.base import COMMON, Kind
from toolchain.records.source import Signature


def _fits(model: Signature) -> bool:
    first, *others = model.final_shapes.values()
    is_one_row = first[:1] == [1] or any(each.shape[:1] == first[:1] for each in model.inputs)
    return not others and is_one_row and (len(first) == 2 or (len(first) == 4 and first[2:] == [1, 1]))


KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:MovedProbability",
    difference=f"{__package__}.workers.difference:TopClasses",
    reader=f"{COMMON}.reader:ClassReader",
    answers=f"{__package__}.board.answers:best_classes",
    fits=_fits,
    evidence=f"{COMMON}.evidence:same_classes",
    preset="imagenet",
    class_count=lambda sides, _: sides[0] if len(sides) == 1 else None,
)
