"""The front ends by name."""

from toolchain.data.workers.front_ends import array, picture, state, tokens
from toolchain.data.workers.front_ends.base import FrontEnd
from toolchain.records.contract import FrontEndName

FRONT_ENDS: dict[FrontEndName, FrontEnd] = {
    "array": array,
    "picture": picture,
    "state": state,
    "tokens": tokens,
}
