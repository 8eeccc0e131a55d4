from toolchain.data.nodes import LabelForm
from toolchain.kinds.base import Kind

KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    labels=LabelForm("toolchain.data.workers.labels.reading:read_texts"),  # only the user's own metric reads them
    is_generic=True,
    preset="unit",
)
