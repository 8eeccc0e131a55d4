"""What a model's table leaves to its task: the decoder, its settings, and where the head runs."""

from pathlib import Path

from toolchain.config.schema import Model
from toolchain.config.text import read_decoded
from toolchain.engine.files import display_path
from toolchain.errors import BuildError
from toolchain.kinds.base import Kind, installed_kinds
from toolchain.records.codec import Json
from toolchain.records.heads import CUSTOM
from toolchain.records.source import Signature
from toolchain.sources.locations import local_path


def finds_its_decoder(model: Model) -> bool:
    """Tells whether the model needs a decoder and names none. A metric of the user's own may stand in for one."""
    has_decoders = bool(installed_kinds()[model.task].decoders)
    return has_decoders and not model.decoder and not model.metric


def fitting_decoder(name: str, model: Model, signature: Signature) -> str | None:
    """Returns the decoder that the model's outputs call for, or None if the model names its own or needs none."""
    kind = installed_kinds()[model.task]
    if not finds_its_decoder(model):
        return None
    if model.decode.head:
        return CUSTOM
    if not model.decode.anchors and (rivals := kind.rivals(signature)):
        raise BuildError(
            f"models.toml: models.{name}: {model.task} needs a `decoder`, since {', '.join(rivals)} can each have "
            "these outputs, and the wrong one would misplace every answer.",
            "Set it to the model's family. A detector that was trained with its own anchors needs those too, as "
            "`anchors` in its `decode` table. With labelled images, `edgekiln init` tries each.",
        )
    if len(kind.decoders) == 1:
        return next(iter(kind.decoders))
    fit = kind.fits(signature)
    if isinstance(fit, str):
        return fit
    shapes = ", ".join(f"{output} {shape}" for output, shape in signature.final_shapes.items())
    raise BuildError(
        f"models.toml: models.{name}: {model.task} needs a `decoder`, and the outputs do not tell which: {shapes}.",
        _cure_for_no_decoder(kind, signature),
    )


def _cure_for_no_decoder(kind: Kind, signature: Signature) -> str:
    names = [name for name in kind.decoders if name != CUSTOM]
    if CUSTOM not in kind.decoders:
        return f"Set it to one of {', '.join(names)}, or to your own module:function."
    fitting = [each.decoder for each in kind.readings(signature) if not each.head]
    own = "describe the head in the model's `decode.head` table, or write a `decoder` as module:function"
    if fitting:
        return f"Their shapes allow {', '.join(fitting)}. Set it to the model's family, or {own}."
    return f"They fit none of {', '.join(names)}. Let `edgekiln init` search for it, or {own}."


def head_of(model: Model) -> str:
    """Returns where the head runs. Only a built-in decoder, named or found, shows that the model has one to move."""
    if model.head:
        return model.head
    if model.decoder in installed_kinds()[model.task].decoders or finds_its_decoder(model):
        return "auto"
    return "model"


def decode_settings(name: str, model: Model, root: Path) -> Json:
    """Returns the model's `decode` table, with the alphabet in place of its file's name."""
    settings = model.decode.model_dump(mode="json", exclude_none=True)
    if model.decode.alphabet is None:
        return settings
    path = local_path(model.decode.alphabet, root)
    title = display_path(path)
    if not path.is_file():
        raise BuildError(
            f"models.toml: the `alphabet` of {name}, {title}, is not a file.",
            "Correct it. Paths are relative to models.toml.",
        )
    decoded = read_decoded(path, title)
    text = decoded.text.strip("\n")
    if decoded.is_guess and not text.isascii():
        raise BuildError(f"{title} is not in UTF-8, so its symbols could only be guessed.", "Save it as UTF-8.")
    if not text:
        raise BuildError(f"{title} is empty.", "Write a symbol in each line.")
    if "\n" not in text:  # all the symbols stand in one line
        text = "\n".join(text)
    return settings | {"alphabet": text}
