"""What `init` writes under [models.X.feed]: which input takes what, and how that is known."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from toolchain.data.columns import Wanting, assign
from toolchain.records.dataset import ARRAY_KINDS, Column, DatasetIndex
from toolchain.records.source import Signature, SourceInput
from toolchain.records.state import State
from toolchain.records.tokens import role_of
from toolchain.sources.shapes import plain
from toolchain.sources.state_names import are_named_alike, paired
from toolchain.starter.requests import GUESS, ArrayShapes, Findings


class Line(NamedTuple):
    """One key of a table."""

    key: str
    value: object
    remark: str = ""


@dataclass(frozen=True, kw_only=True)
class Feed:
    """One input's table."""

    lines: Sequence[Line] = ()
    remark: str = ""  # on its heading
    picture: Findings | None = None  # whose preprocessing follows the lines
    closes_shape: bool = False  # so the input needs no entry in `shapes`


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What feeds each of a model's inputs."""

    files: dict[str, Column] = field(default_factory=dict)  # the column of the samples, by input
    places: dict[str, int] = field(default_factory=dict)  # that column's place in a row, where samples are rows
    states: dict[str, str] = field(default_factory=dict)  # the output, where the source itself does not say
    unfed: list[SourceInput] = field(default_factory=list)


def as_taken_by(model: Signature, samples: DatasetIndex) -> DatasetIndex:
    """Returns rows as single images, if the model takes only the image that starts each, and not the mask after it."""
    if not (samples.columns and model.image and len(model.inputs) == 1):
        return samples
    (place,) = roles_of(model, samples, None).places.values()
    if place == 0 and samples.columns[0].kind == "images":
        return replace(samples, kind="images", columns=None)
    return samples


def roles_of(model: Signature, samples: DatasetIndex, arrays: ArrayShapes | None) -> Roles:
    """Gives the samples' files to inputs. Any other input is state if an output has its shape."""
    inputs = [each for each in model.inputs if not each.state]
    named_as_state = paired(
        {
            name: [output for output in outputs if are_named_alike(name, output)]
            for name, outputs in model.possible_states.items()
        }
    )
    takers = [each for each in inputs if each.name not in named_as_state] or inputs[:1]
    places = {}
    if samples.columns:
        wanting = [Wanting(name=each.name, front_end="array", column=None) for each in takers]
        places = assign(wanting[: len(samples.columns)], samples.columns, "The dataset of --data")
        files = {name: samples.columns[place] for name, place in places.items()}
    else:
        assert samples.kind != "rows"
        fed = _fed_by_one_file(samples.kind, inputs, takers, arrays)
        files = {each.name: Column(name=None, kind=samples.kind) for each in fed}

    others = {name: outputs for name, outputs in model.possible_states.items() if name not in files}
    # An input that is named as no state may be a second picture or sound, which a model that mends it gives back.
    if len(model.final_shapes) == 1:
        others = {name: outputs for name, outputs in others.items() if name in named_as_state}
    states = paired(others)
    unfed = [each for each in inputs if each.name not in files and each.name not in states]
    return Roles(files=files, places=places, states=states, unfed=unfed)


def with_states(model: Signature, roles: Roles) -> Signature:
    """Returns the signature that the model has once its state is carried."""
    inputs = [
        replace(each, state=State(output=roles.states[each.name])) if each.name in roles.states else each
        for each in model.inputs
    ]
    return replace(model, inputs=inputs)


def state_feeds(model: Signature, states: Mapping[str, str]) -> dict[str, Feed]:
    """Returns the table of each input that is state."""
    feeds = {}
    for each in model.inputs:
        if each.name in states:
            likeness = "its shape and a like name" if are_named_alike(each.name, states[each.name]) else "its shape"
            line = Line(
                key="from",
                value=states[each.name],
                remark=f"{GUESS}: this output has {likeness}, so it is taken for state",
            )
            has_one_open_axis = each.declared is not None and each.declared.count(None) <= 1
            feeds[each.name] = Feed(lines=[line], closes_shape=has_one_open_axis)
    return feeds


def constant_feeds(model: Signature) -> dict[str, Feed]:
    """Returns the table of each input that only tells the model which branch to take."""
    remark = f"{GUESS}: the model branches on this input. Give it the value that your application would"
    constants = model.guessed_constants or {}
    return {
        name: Feed(lines=[Line(key="value", value=value, remark=remark)], closes_shape=True)
        for name, value in constants.items()
    }


def column_remark(name: str, roles: Roles) -> str:
    """Says which of a row's files an input takes. That is a guess unless their names agree."""
    if name not in roles.places:
        return ""
    heading = roles.files[name].name
    if heading and heading.casefold() in name.casefold():
        return f"it takes the files of {heading}"
    files = f"the files of {heading}" if heading else f"file {roles.places[name] + 1} of each line"
    return f"{GUESS}: it takes {files}. `column` chooses others"


def _fed_by_one_file(
    kind: str, inputs: Sequence[SourceInput], takers: Sequence[SourceInput], arrays: ArrayShapes | None
) -> list[SourceInput]:
    """Chooses the inputs that a sample's only file feeds. `takers` are those that are not named as state."""
    if kind == "images":
        return [each for each in takers if each.is_image][:1]
    if kind == "sounds":
        return [each for each in takers if math.prod(each.shape) > 1][:1]
    with_tokens = [each for each in takers if role_of(each.name) or each.vocabulary]
    if kind == "texts":
        return with_tokens
    assert kind in ARRAY_KINDS and arrays
    stored = set(map(plain, arrays.shapes))
    named = [each for each in inputs if plain(each.name) in stored]
    fed = named or list(takers[:1])
    if any(role_of(each.name) == "ids" for each in fed):  # their mask and their types are made from them
        fed += [each for each in with_tokens if each not in fed]
    return fed
