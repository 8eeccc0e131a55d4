"""Tells which labels of a dataset of sound say yes, for a model that gives a single score."""

import re
from typing import NamedTuple

from toolchain.data.numbering import Renumbering
from toolchain.errors import BuildError, abbreviate
from toolchain.records.classes import LabelClasses

NOTHING = re.compile(
    r"no|none|false|neg(ative)?s?|silence|silent|sil|noise|background( noise)?|other|unknown|(no|non|not) .+|nonspeech"
)


class YesOrNo(NamedTuple):
    """The model's class for each of the labels', and the names of the model's classes."""

    numbers: Renumbering
    names: list[str]


def means_nothing(label: str) -> bool:
    """Tells whether a label is one of the usual words for sound in which nothing is to be detected."""
    words = " ".join(re.findall(r"[^\W_]+", label.lower()))
    return NOTHING.fullmatch(words) is not None


def as_yes_or_no(labels: LabelClasses, *, yes_class: int, has_class_file: bool) -> YesOrNo | None:
    """Returns how the labels become yes and no, or None if they keep their numbers.

    `yes_class` is 1 where class 0 stands for no, and 0 where no is the lack of a class.
    """
    if labels.offset:  # the user has said how the numbers relate
        return None
    if has_class_file:
        if len(labels.names) != yes_class + 1:
            wanted = "two names: that for no, and then that for yes" if yes_class else "the one name that means yes"
            raise BuildError(f"The model gives a single score, so `classes` must have {wanted}.", "Or remove it.")
        return None

    used = [each.number for each in labels.used]
    name_of = {number: labels.names[number] if number < len(labels.names) else str(number) for number in used}
    are_numbers = all(name.isdigit() for name in name_of.values())
    if are_numbers and used == [0] and labels.shape != "spans":
        return None
    if are_numbers:
        no = [0] if 0 in used and len(used) > 1 else []
    else:
        no = [number for number in used if means_nothing(name_of[number])]
    yes = [number for number in used if number not in no]

    # Each span may hold what was said, or who said it. Just two labels are more likely two classes.
    are_all_events = labels.shape == "spans" and (len(used) != 2 or len(yes) == 1) and bool(yes)
    if len(yes) != 1 and not are_all_events:
        if yes_class and len(used) <= 2:  # the usual order of two classes holds
            return None
        raise BuildError(
            f"The model gives a single score, and nothing tells which of {abbreviate(name_of.values())} it stands for.",
            "Keep one of those names, and label all other sound `background`.",
        )

    yes_name = name_of[yes[0]] if len(yes) == 1 and not are_numbers else "yes"
    numbers = dict.fromkeys(yes, yes_class)
    if yes_class == 0:
        return YesOrNo(numbers=numbers, names=[yes_name])
    if len(no) == 1 and not are_numbers:
        no_name = name_of[no[0]]
    elif yes_name == "yes":
        no_name = "no"
    else:
        no_name = f"no {yes_name}"
    return YesOrNo(numbers=numbers | dict.fromkeys(no, 0), names=[no_name, yes_name])
