"""From a compiled file's outputs to its answers, with the decoder that the gate used."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import OwnDecoder, Settings, as_decoder
from toolchain.board.entries import DecodingEntry, TensorEntry
from toolchain.board.frames import Frame
from toolchain.board.placement import Framing
from toolchain.board.tensors import stored
from toolchain.board.text import Padding

SHOWN = 0.25  # the least score of an object, unless another is asked for


def imported(reference: str) -> Any:
    """Imports what a `module:name` stands for. In a bundle, `__import__` finds its modules and importlib does not."""
    module, _, name = reference.partition(":")
    return getattr(__import__(module, fromlist=[name]), name)


class Interpreter:
    """A model's tail, decoder and answers, as its entry in the manifest names them.

    Its `inputs` tell which outputs are no answers: state, and the rows for a text's padding.
    """

    def __init__(
        self,
        entry: DecodingEntry,
        picture: Framing,
        labels: Sequence[str],
        load_own: Callable[[str], OwnDecoder] = imported,
        *,
        tail: Callable[[Tensors], Tensors] | None = None,
        inputs: Sequence[TensorEntry] = (),
    ) -> None:
        self._state_outputs = [each["state"]["output"] for each in inputs if "state" in each]
        self._padding = Padding(inputs)
        self._tail = None if "direct_head" in entry else tail
        self._picture = picture
        self._labels = labels
        self._settings = Settings(**entry["settings"])
        self._answers = imported(entry["answers"]) if "answers" in entry else None
        self._built_in = imported(entry["decoder"]) if "decoder" in entry else None
        head = entry.get("direct_head") or entry.get("head")
        self._has_head = head is not None
        if self._built_in and head:
            self._built_in = self._built_in(head)
        self._own = as_decoder(load_own(entry["own_decoder"])) if "own_decoder" in entry else None
        self._suppression = imported(entry["suppression"]) if "suppression" in entry else None
        self._join = imported(entry["join"]) if "join" in entry else None

    @property
    def needs_frame(self) -> bool:
        """Whether the answer is made from the image's own pixels too, as a picture may be."""
        return self._settings.meaning in ("picture", "change")

    def __call__(self, given: Mapping[str, Array], width: int, height: int, min_score: float = SHOWN) -> list[Answer]:
        """Returns the answers for an image of this size. No `min_score` goes below the one that the gate used."""
        return self.pieces([given], width, height, min_score)

    def pieces(
        self,
        runs: Sequence[Mapping[str, Array]],
        width: int,
        height: int,
        min_score: float = SHOWN,
        *,
        frame: Frame | None = None,
        fed: Sequence[Tensors] = (),
    ) -> list[Answer]:
        """Returns the answers for a sample, from the outputs of each run. Only a cut image has several.

        The size and the `frame` are those of its image. Only a text needs the inputs that were `fed`.
        """
        settings = self._settings._replace(min_score=max(min_score, self._settings.min_score))
        sample = fed[0] if fed else {}
        if self._answers is None:
            (given,) = runs
            named = {"decoded": self._decoded(given, sample, settings)} if self._own else self._finals(given, sample)
            return [Answer(output=name, values=values) for name, values in named.items()]
        decoded = [self._decoded(each, sample, settings) for each in runs]
        found = self._join(decoded, width, height, self._picture) if self._join else decoded[0]
        scene = Scene(
            width=width,
            height=height,
            picture=self._picture,
            labels=self._labels,
            settings=settings,
            frame=frame,
        )
        answers: list[Answer] = self._answers(found, scene)
        return answers

    def _finals(self, given: Mapping[str, Array], sample: Tensors) -> Tensors:
        """Returns the model's final outputs, without its state and without any padding."""
        finals = self._tail(dict(given)) if self._tail else given
        answers = {name: finals[name] for name in finals if name not in self._state_outputs}
        return self._padding.cut_from(answers, sample)

    def _decoded(self, given: Mapping[str, Array], sample: Tensors, settings: Settings) -> Array:
        if settings.ranks_only and self._tail is None:
            first = next(name for name in given if name not in self._state_outputs)
            return stored(given, first).values
        # A head takes a runtime's integers as they are, and converts only those that it reads.
        outputs = given if self._has_head and self._tail is None else self._finals(given, sample)
        found: Array
        if self._built_in:
            found = self._built_in(outputs, self._picture.width, self._picture.height, settings)
        elif self._own:
            found = self._own(dict(outputs), self._picture.width, self._picture.height, self._settings)
        else:
            found = next(iter(outputs.values()))
        if self._suppression:
            found = self._suppression(found, settings)
        return found
