"""Reads what mx_nc prints and logs. An [ERROR] line alone means nothing: a failed upload writes one."""

import re

SUCCESS = "Compilation successful"

_OPERATOR = "Replace that layer. If it is near an end of the model, `cut_inputs` or `cut_outputs` moves it to the host."
_RESOURCES = "The model does not fit. Use more `chips`, a smaller input, fewer `weight_bits`, or a smaller group."
# The first that matches gives the cause. An operator's settings may span lines.
FAILURES = {
    r"OperatorError: ((?s:.{1,1000}?) is not supported)": _OPERATOR,
    r"(?m)^(?:.*[:\]] )?(\w+ \('.*'\)(?s:.{0,1000}?) is not supported)": _OPERATOR,
    r"(Need more .+?)(?: Please try .*)?(?m:$)": _RESOURCES,
    r"(?:Compiler|Resource|Operator)Error: (.+)": 'Try effort = "hard", or `cut` the model before that layer.',
}


def explain(said: str) -> tuple[str, str] | None:
    """Returns the compiler's own words for why it failed, and a cure."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", said)
    for pattern, cure in FAILURES.items():
        if match := re.search(pattern, plain):
            return " ".join(match[1].split()), cure
    return None


def estimated_fps(said: str) -> float | None:
    found = re.findall(r"estimated fps = (\d+(?:\.\d+)?)", said)
    return float(found[-1]) if found else None
