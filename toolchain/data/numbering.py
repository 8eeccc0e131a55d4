"""Holds a dataset's classes to a model's: they are the same, or are renumbered by name, or are refused."""

from toolchain.data.class_names import numbers_among, plain
from toolchain.errors import BuildError, abbreviate, suggest
from toolchain.records.classes import LabelClasses, ModelClasses

SINGLE_CLASS = ["item"]  # the names of a model that Ultralytics trained with `single_cls`
SET_CLASSES = "Set the dataset's `classes` to a file of names in the model's order"

Renumbering = dict[int, int]  # the model's class for each of the labels'. Objects of any other class are left out


def renumbering(labels: LabelClasses, model: ModelClasses, *, has_class_file: bool) -> Renumbering | None:
    """Returns the model's number for each of the labels' classes, or None if the labels already have those.

    `has_class_file` says that the user has given the model's order in the dataset's `classes`.
    """
    used = [each.number for each in labels.used]
    if not labels.offset:  # with one, the user has said how the numbers relate
        if _takes_all_as_one(labels, model):
            return dict.fromkeys(used, 0)
        if has_class_file:
            _check_class_file(labels, model)
        elif (numbers := _by_name(labels, model)) is not None:
            is_same = len(labels.names) == len(model.names) and all(numbers.get(each) == each for each in used)
            return None if is_same else numbers
    _check_range(labels, model)
    if not has_class_file:
        _check_order(labels, model)
    return None


def _takes_all_as_one(labels: LabelClasses, model: ModelClasses) -> bool:
    return labels.shape == "objects" and model.names == SINGLE_CLASS and not numbers_among(labels.names, model.names)


def _by_name(labels: LabelClasses, model: ModelClasses) -> Renumbering | None:
    """Matches the classes by name. Returns None where the names do not settle it, as in two languages."""
    numbers = numbers_among(labels.names, model.names)
    if not numbers:
        return None
    moved = [each for each in labels.used if numbers.get(each.number, each.number) != each.number]
    unmatched = [each for each in labels.used if each.number not in numbers]
    if moved and labels.shape == "mask":
        raise BuildError(
            f"{moved[0].place}: {_disagreement(labels, moved[0].number, numbers)}.",
            f"{SET_CLASSES}, with a labelmap.txt beside the masks. Or renumber them.",
        )
    if not unmatched:
        return numbers
    # A detector of people may be judged on labels of everything. A class that is only spelt otherwise must stay.
    names_all_of_the_models = len(set(numbers.values())) == len(model.names)
    are_all_named = all(_name(labels, each.number) for each in unmatched)
    if labels.shape == "objects" and names_all_of_the_models and are_all_named:
        return numbers
    if moved:
        name = _name(labels, unmatched[0].number) or str(unmatched[0].number)
        raise BuildError(
            f"{unmatched[0].place}: the model has no class {name!r}. {suggest(name, filter(None, model.names))}",
            f"Name it as the model does. Numbers are no guide: {_disagreement(labels, moved[0].number, numbers)}.",
        )
    return None


def _check_class_file(labels: LabelClasses, model: ModelClasses) -> None:
    numbers = numbers_among(labels.names, model.names)
    for ours, theirs in numbers.items():
        if ours != theirs:
            raise BuildError(
                f"Its `classes` are not in the model's order: {_disagreement(labels, ours, numbers)}.",
                "Correct that file, or remove `classes`: labels that have names are matched to the model's own.",
            )


def _check_range(labels: LabelClasses, model: ModelClasses) -> None:
    if model.count is None:
        return
    for each in labels.used:
        if each.number < model.count or (labels.numbering == "sorted" and not labels.offset):
            continue  # sorted names have no numbers of their own to be blamed
        with_offset = ", with `label_offset`" if labels.offset else ""
        classes = "only class is 0" if model.count == 1 else f"classes are 0 to {model.count - 1}"
        raise BuildError(
            f"{each.place} has class {each.number}{with_offset}, but the model's {classes}.",
            "Use labels of the classes that it was trained on. If they count from 1, set label_offset = -1 for the "
            "dataset.",
        )


def _check_order(labels: LabelClasses, model: ModelClasses) -> None:
    """Refuses names whose order need not be the model's."""
    listed = len(labels.names)
    if labels.numbering == "written" or not listed:
        return
    # Classifiers are trained on sorted folders. No such custom holds for detectors.
    if labels.numbering == "sorted" and labels.shape == "objects" and listed > 1:
        raise BuildError(
            f"The labels name their classes ({abbreviate(labels.names)}), and nothing tells the model's order of them.",
            f"{SET_CLASSES}.",
        )
    if model.count not in (None, listed, listed + labels.offset):
        raise BuildError(
            f"The labels name {listed} classes and the model has {model.count}, so their order is unknown.",
            f"{SET_CLASSES}, or `label_offset` for a background.",
        )


def _name(labels: LabelClasses, number: int) -> str:
    """Returns the name of one of the labels' classes, or an empty one if it has none."""
    has_name = number < len(labels.names) and plain(labels.names[number])
    return labels.names[number] if has_name else ""


def _disagreement(labels: LabelClasses, number: int, numbers: Renumbering) -> str:
    return f"{labels.names[number]!r} is class {number} of the dataset, and class {numbers[number]} of the model"
