"""Refuses tables of models.toml that do not fit the model's inputs, or the files that its datasets have."""

from collections.abc import Mapping, Sequence

from toolchain.data.requests import SettleContract
from toolchain.data.workers.front_ends.base import Asked
from toolchain.errors import BuildError, abbreviate, suggest
from toolchain.records.contract import FrontEndName
from toolchain.records.dataset import ARRAY_KINDS, SampleKind, leading_column
from toolchain.records.source import Signature
from toolchain.sources.shapes import plain

# Arrays may feed any front end, and each other kind of file only one.
FRONT_END_FOR: dict[SampleKind, FrontEndName] = {"images": "picture", "sounds": "sound", "texts": "tokens"}
FILES = {"images": "image files", "sounds": "sound files", "texts": "texts"}
FEEDS = {"picture": "a picture", "sound": "sound", "tokens": "text", "array": "an array"}


def refuse_unknown_inputs(signature: Signature, request: SettleContract) -> None:
    known = [plain(each.name) for each in signature.inputs]
    for name in request.feed:
        if plain(name) not in known:
            raise BuildError(
                f"models.toml: models.{request.model}.feed names {name!r}, which is no input. {suggest(name, known)}"
            )


def refuse_idle_input_table(asked: Sequence[Asked], request: SettleContract) -> None:
    """Refuses [models.X.input] where no picture is left for it."""
    table = f"models.{request.model}.input"
    pictures = [each for each in asked if each.settings.front_end == "picture"]
    if any(not each.has_table for each in pictures):
        return
    if pictures and request.chosen:
        raise BuildError(
            f"models.toml: {table} and {pictures[0].table} are both for the same picture.",
            f"Move the keys of [{table}] to [{pictures[0].table}].",
        )
    if request.chosen.normalises:
        raise BuildError(
            f"models.toml: {table} normalises images, but {request.model} takes none.",
            "Remove the table, and store the arrays as the model receives them.",
        )


def refuse_too_few_files(asked: Sequence[Asked], request: SettleContract) -> None:
    """Refuses a dataset with one image, sound or text for each sample, where the model takes more."""
    names = [each.source.name for each in asked if each.settings.front_end not in ("state", "tokens")]
    names += [each.source.name for each in asked if each.settings.front_end == "tokens"][:1]
    kinds = [kind for kind in request.kinds if kind in FRONT_END_FOR]
    if len(names) < 2 or not kinds:
        return
    columns = ", ".join(f'"{plain(name)}"' for name in names)
    raise BuildError(
        f"{request.model} takes several inputs ({abbreviate(names, most=6)}), but a dataset of {FILES[kinds[0]]} has "
        "one for each sample.",
        "Make its `source` a list with a file for each input in a line. Or keep each input's files in a folder of "
        f"`source`, and name those folders in the dataset, as in columns = [{columns}]. An input that never changes "
        f"takes a `value` under [models.{request.model}.feed.NAME], and one that an output feeds takes `from`.",
    )


def refuse_unfit_files(asked: Asked, kinds: Sequence[SampleKind]) -> None:
    """Refuses files that an input's front end cannot read."""
    front_end = asked.settings.front_end
    unfit = [kind for kind in kinds if kind not in ARRAY_KINDS and FRONT_END_FOR[kind] != front_end]
    if not unfit:
        return
    source = asked.source
    model = asked.request.model
    if asked.has_table:
        raise BuildError(
            f"A dataset of {model} has {FILES[unfit[0]]} for the input {source.name!r}, but its table "
            f"[{asked.table}] is for {FEEDS[front_end]}.",
            "Correct that table, or the order of the dataset's columns.",
        )
    own_table = f"[models.{model}.feed.{plain(source.name)}]"
    cures = {
        "images": "Give it a dataset of .npy or .npz arrays, or a `loader`.",
        "sounds": f"If it takes sound, set `rate` and `window` under {own_table}.",
        "texts": f"If it takes a tokenizer's result, set its `role` under {own_table}. "
        "If the dataset is meant as a list of files, correct its lines, since they name none.",
    }
    raise BuildError(
        f"The input {source.name!r} of {model} has shape {source.source_shape}, which {unfit[0]} cannot fill.",
        cures[unfit[0]],
    )


def refuse_other_leading_picture(
    asked: Sequence[Asked], places: Mapping[str, Mapping[str, int]], request: SettleContract
) -> None:
    """Refuses rows whose first image, to which labels refer, is not the one that the model's answers refer to."""
    pictures = [each.source.name for each in asked if each.settings.front_end == "picture"]
    if not (request.has_places and pictures):
        return
    for dataset, columns in request.columns.items():
        leading = leading_column(columns)
        if places[dataset][pictures[0]] != leading:
            fed = next((repr(name) for name, at in places[dataset].items() if at == leading), "no input")
            raise BuildError(
                f"Places are in the first image of each row of the dataset {dataset!r}, but that feeds {fed}, and not "
                f"{pictures[0]!r}, which is the first picture of {request.model}.",
                "Put that picture's column first in the dataset's `columns`.",
            )
