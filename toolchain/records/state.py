"""How an input carries state from one run to the next."""

from toolchain.records.codec import Record


class State(Record, kw_only=True):
    """Says that an input takes what one of the model's outputs gave in the run before."""

    output: str
    # Its value at the start of a recording: one number for all its places, or one for each. None means zeros.
    initial: tuple[float, ...] | None = None
