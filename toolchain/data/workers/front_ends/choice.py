"""The front ends by name."""

from toolchain.data.workers.front_ends import array, picture, sound, state, tokens
from toolchain.data.workers.front_ends.base import FrontEnd
from toolchain.records.contract import FrontEndName

FRONT_ENDS: dict[FrontEndName, FrontEnd] = {
    "array": array,
    "picture": picture,
    "sound": sound,
    "state": state,
    "tokens": tokens,
}
