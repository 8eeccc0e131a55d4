"""log-end.json: the part of a step's log that belongs to its result."""

from toolchain.records.codec import Record


class LogEnd(Record, file="log-end.json"):
    """A task's log ends with this text whenever the result is in use, even if the step ran elsewhere or long ago."""

    text: str
