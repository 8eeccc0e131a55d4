from collections.abc import Callable, Iterable

from toolchain.board.arrays import Array, Tensors
from toolchain.errors import BuildError
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.reader import OutputReader


class TextReader(OutputReader):
    """A reader whose answer is the text itself, or a row for each symbol."""

    def digest(self, outputs: Tensors) -> Digest:
        return Digest.of(outputs, answer=self.decode(outputs))

    def compared_values(self, references: Iterable[Tensors]) -> Callable[[Tensors], Tensors]:
        """Picks every output but the steps, in which a symbol may rightly come one earlier."""
        if not self.has_answers:
            return super().compared_values(references)
        return lambda outputs: dict(list(outputs.items())[1:])

    def _decoded(self, outputs: Tensors) -> Array:
        found = super()._decoded(outputs)
        if self.decoder and not self.built_in and found.dtype.kind != "U":
            raise BuildError(f"The decoder gave an array of shape {list(found.shape)}.", "Return the text, as a str.")
        return found
