"""How sound reaches an input."""

from toolchain.records.codec import Record


class Sound(Record, kw_only=True):
    """How a recording is cut into the windows that an input takes. Lengths are in samples."""

    rate: int
    window: int
    hop: int
