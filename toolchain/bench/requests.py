"""The arguments of the worker that times a case."""

from toolchain.devices.requests import OnDevice
from toolchain.records.codec import Files


class TimeCase(OnDevice, worker=".workers:time_case"):
    artifacts: Files  # these two by folder on the device
    samples: Files
    units: list[str | None]
    batch: int
    modes: list[str]
    warmup: int
    repetitions: int
    rounds: int
    threads: int | None
    optional: bool  # the device need not have the runtime
    run: str  # new each time, so that no timing is reused
