"""FAILED.txt, beside the files of each variant that may not be released."""

from collections.abc import Iterable, Mapping
from typing import Any

from toolchain.engine.accounts import Account, Accounts
from toolchain.release.pages.facts import has_failed

MARK = "FAILED.txt"
HEADING = "Do not deploy these files"


def mark_failed(accounts: Accounts, results: Iterable[Mapping[str, Any]]) -> None:
    """Also removes each mark that is no longer true."""
    reasons = {
        f"{each['model']}/{each['variant']}/{MARK}": each["reason"]
        for each in results
        if has_failed(each) and each["files"]
    }
    remove_marks(accounts, keep=reasons)
    for name, reason in reasons.items():
        accounts.write(Account(name, HEADING), f"{HEADING}. They are in no bundle.\n\n{reason}\n")


def remove_marks(accounts: Accounts, folder: str = "", keep: Iterable[str] = ()) -> None:
    marks = {name for name in accounts.written if name.startswith(folder) and name.endswith(f"/{MARK}")}
    accounts.remove(Account(name, HEADING) for name in marks.difference(keep))
