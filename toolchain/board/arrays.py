"""Names for the type of a numpy array, and of arrays by their tensors' names."""

from typing import TYPE_CHECKING, Any, Dict

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:  # old boards have a numpy without that
    from numpy import ndarray as Array  # noqa: N812

Tensors = Dict[str, Array]
