"""Quantizes a float model to int8 QDQ. Never sees the validation set or the gate."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolchain.contract import Contract
from toolchain.data.feed import Feed
from toolchain.engine.files import read_json, write_json
from toolchain.quantize.plain import calibrated, save
from toolchain.quantize.recovery.examiner import Examiner
from toolchain.quantize.recovery.search import Search
from toolchain.validate.own_metric import OwnMetric
from toolchain.validate.reader import Reader

FEWEST_APART, MOST_APART = 3, 32


def quantize(
    out: Path,
    model: Mapping[str, Path],
    samples: Path,
    code: Mapping[str, Path],
    settings: dict[str, Any],
    reading: dict[str, Any],
    metric: str | None = None,
    labels: Path | None = None,
) -> str:
    """`labels` are the calibration set's, for `metric`."""
    contract = Contract.read(model["contract.json"])
    feed = Feed(samples, contract)
    apart = min(len(feed) // 4, MOST_APART)
    if not settings["recover"] or apart < FEWEST_APART:
        return f"{settings['method']}, {save(out, calibrated(model, feed, settings)[0], contract, feed)}"

    fitting, checking = feed.split(apart, settings["seed"])
    plain, calibration = calibrated(model, fitting, settings)
    truths = read_json(labels)["labels"] if labels else [None] * len(feed)
    own = OwnMetric(metric, code) if metric else None
    reader = Reader(contract, code, **reading)
    examiner = Examiner(plain, checking, reader, own, [truths[row] for row in sorted(checking.rows)])
    search = Search(plain, calibration, fitting, contract, examiner, settings["float_budget"])
    search.run()
    account = search.account()
    write_json(out / "recovery.json", account)
    kept = sum(each["kept"] for each in account["remedies"])
    progress = (
        f" to {search.loss:.3f} with {kept} of {len(account['remedies'])} remedies" if account["remedies"] else ""
    )
    return f"loss {account['plain_loss']:.3f}{progress}, {save(out, search.best, contract, checking)}"
