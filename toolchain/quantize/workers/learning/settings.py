"""What a caller may choose, and how it hears that a graph is out of reach. Needs no PyTorch."""

from dataclasses import dataclass


class UnlearnableError(Exception):
    """No fault of the model's: the caller goes on without this remedy. The text says why."""


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    work: float = 2.5e11  # in multiply-adds, for one pass over the samples that the layers are fitted to
    memory: int = 2**30  # bytes, for the activations that are held at once
