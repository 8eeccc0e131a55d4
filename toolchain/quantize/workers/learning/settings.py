"""What a caller may choose, and how it hears that a graph is out of reach. Needs no PyTorch."""

from dataclasses import dataclass


class UnlearnableError(Exception):
    """A reason why a graph cannot learn. It is no fault of the model's, and the caller goes on without learning."""


@dataclass(frozen=True)
class Settings:
    """The seed and the limits of learning."""

    seed: int = 0
    work: float = 2.5e11  # in multiply-adds, for one pass over the samples that the layers are fitted to
    memory: int = 2**30  # bytes, for the activations that are held at once
