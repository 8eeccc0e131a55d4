from toolchain.data.nodes import LabelForm
from toolchain.kinds.base import Kind, classes_in_one_row

KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:MovedChances",
    difference=f"{__package__}.workers.difference:ChangedClasses",
    reader=f"{__package__}.workers.reader:ChanceReader",
    labels=LabelForm(f"{__package__}.workers.labels:read_class_lists"),
    answers=f"{__package__}.board.answers:present_classes",
    refines="classification",
    reads_sigmoids=True,
    yes_class=0,
    class_count=classes_in_one_row,
)
