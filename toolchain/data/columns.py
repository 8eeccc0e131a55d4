"""Which of a sample's files feeds which of a model's inputs."""

import re
from collections.abc import Callable, Sequence

from toolchain.data.listing import folded
from toolchain.errors import BuildError, abbreviate, suggest
from toolchain.records.contract import FrontEndName, Input
from toolchain.records.dataset import Column
from toolchain.records.frozen import Frozen
from toolchain.sources.shapes import plain


class Wanting(Frozen, kw_only=True):
    """An input, as far as its choice of a file goes."""

    name: str
    front_end: FrontEndName
    column: str | None  # that models.toml names for it


def inputs_by_file(inputs: Sequence[Input]) -> list[list[Input]]:
    """Returns, in the model's order, the inputs that each file feeds: one, or all that take the tokens of a text."""
    tokens = [each for each in inputs if each.tokens]
    fed = []
    for each in inputs:
        if each.state or each in tokens[1:]:
            continue
        fed.append(tokens if each.tokens else [each])
    return fed


def places_of(inputs: Sequence[Input], columns: Sequence[Column] | None) -> dict[str, int]:
    """Returns, for a settled contract, the place of each input's file among those of a sample."""
    if columns is None:
        return {each.name: 0 for each in inputs if not each.state}
    wanting = [Wanting(name=each.name, front_end=each.front_end, column=each.column) for each in inputs]
    return assign(wanting, columns, "The dataset")


def assign(inputs: Sequence[Wanting], columns: Sequence[Column], title: str) -> dict[str, int]:
    """Returns the place of the column that feeds each input. `title` names the dataset in messages.

    An input takes the column that models.toml names, or else the one that is named like it. The others take the
    remaining columns in order. No column is left unused, unless models.toml names one for every input, or the model
    takes only one file: a list for training often has a mask after each image.
    """
    tokens = [each for each in inputs if each.front_end == "tokens"]
    text = next((each for each in tokens if each.column), next(iter(tokens), None))  # it stands for them all
    takers = [each for each in inputs if each.front_end != "state" and (each not in tokens or each is text)]

    places = {each.name: _named_place(each.name, each.column, columns, title) for each in takers if each.column}
    if len(places) < len(takers):
        for is_alike in (_is_same_name, _has_same_word):
            places |= _places_by_name(takers, columns, taken=places, is_alike=is_alike)
        waiting = [each.name for each in takers if each.name not in places]
        free = [at for at in range(len(columns)) if at not in places.values()]
        if len(takers) == 1:
            free = free[: len(waiting)]
        if len(waiting) != len(free):
            raise _wrong_count(takers, columns, title)
        places |= zip(waiting, free, strict=True)
    if text:
        places |= {each.name: places[text.name] for each in tokens}
    return places


def _named_place(name: str, wanted: str, columns: Sequence[Column], title: str) -> int:
    headings = [each.name or "" for each in columns]
    for at, heading in enumerate(headings):
        if folded(heading) == folded(wanted):
            return at
    cure = suggest(wanted, headings) if all(headings) else "Name its columns in a header, or in its `columns`."
    raise BuildError(f"{title} has no column {wanted!r}, which models.toml names for the input {name!r}.", cure)


def _places_by_name(
    takers: Sequence[Wanting],
    columns: Sequence[Column],
    *,
    taken: dict[str, int],
    is_alike: Callable[[str, str], bool],
) -> dict[str, int]:
    """Pairs the inputs and the columns that are left, where each is like no other."""
    headings = {at: each.name for at, each in enumerate(columns) if each.name and at not in taken.values()}
    names = [each.name for each in takers if each.name not in taken]
    pairs = [(name, at) for name in names for at, heading in headings.items() if is_alike(plain(name), heading)]
    paired_names = [name for name, _ in pairs]
    paired_places = [at for _, at in pairs]
    return {name: at for name, at in pairs if paired_names.count(name) == 1 and paired_places.count(at) == 1}


def _is_same_name(name: str, heading: str) -> bool:
    return folded(name) == folded(heading)


def _has_same_word(name: str, heading: str) -> bool:
    """Tells whether one has all the words of the other, as `leftImage` has those of `left`."""
    ours = _words(name)
    theirs = _words(heading)
    return bool(ours and theirs) and (ours <= theirs or theirs <= ours)


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"\d+|[^\W\d_]+", folded(spaced)))


def _wrong_count(takers: Sequence[Wanting], columns: Sequence[Column], title: str) -> BuildError:
    names = abbreviate([each.name for each in takers], most=6)
    if len(columns) > len(takers):
        cure = (
            "Remove the others, or name the columns in a header and choose among them with the dataset's `columns`. "
            "For masks or targets, set `labels` to their folder."
        )
    else:
        cure = "Give each row a file for each input, in that order. An input that never changes takes a `value`."
    return BuildError(
        f"{title} has {len(columns)} files for each sample, but the model takes {len(takers)}: {names}.", cure
    )
