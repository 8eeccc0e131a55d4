"""FAILED.txt, beside the files of each variant that may not be released."""

from collections.abc import Iterable

from toolchain.engine.store.reports import ReportFile, ReportFiles
from toolchain.records.report import VariantResult

MARK = "FAILED.txt"
HEADING = "Do not deploy these files"


def mark_failed(reports: ReportFiles, results: Iterable[VariantResult]) -> None:
    """Writes a mark beside each variant that failed, and removes each mark that is no longer true."""
    reasons = {f"{each.model}/{each.variant}/{MARK}": each.reason for each in results if each.has_failed and each.files}
    remove_marks(reports, keep=reasons)
    for name, reason in reasons.items():
        reports.write(ReportFile(name, HEADING), f"{HEADING}. They are in no bundle.\n\n{reason}\n")


def remove_marks(reports: ReportFiles, folder: str = "", keep: Iterable[str] = ()) -> None:
    """Removes the marks under a folder, but for those to `keep`."""
    marks = {name for name in reports.written if name.startswith(folder) and name.endswith(f"/{MARK}")}
    reports.remove(ReportFile(name, HEADING) for name in marks.difference(keep))
