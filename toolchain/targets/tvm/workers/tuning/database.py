"""MetaSchedule's records for one variant, in one file that the project keeps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tvm
from tvm.s_tir import meta_schedule as ms

from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import warn
from toolchain.errors import BuildError
from toolchain.targets.tvm.boards import Board

SCHEMA = 1
AGAIN = "Run `edgekiln tune` again, or delete it."


class Database:
    """Holds at most one record for each kernel: a schedule that has beaten the default."""

    def __init__(self, board: Board, path: Path | None = None, name: str = "") -> None:
        """Reads the records at `path`, if one is given. `name` is that file's name in the project."""
        self._made_for = {"tvm": tvm.__version__, "target": board.target}
        self._records = ms.database.MemoryDatabase()
        if path:
            self._read(path, name)

    def __len__(self) -> int:
        return len(self._records)

    def add(self, record: Any) -> None:
        self._records.commit_workload(record.workload.mod)
        self._records.commit_tuning_record(record)

    def record_for(self, kernel: Any) -> Any:
        """Returns the record of a kernel's best schedule, or None if there is none."""
        workload = workload_of(kernel)
        if not self._records.has_workload(workload):
            return None
        return next(iter(self._records.get_top_k(self._records.commit_workload(workload), 1)), None)

    def write(self, path: Path) -> None:
        records = [
            {"workload": each.workload.as_json(), "record": each.as_json()}
            for each in self._records.get_all_tuning_records()
        ]
        write_json(path, {"schema": SCHEMA, **self._made_for, "records": records}, indent=None)

    def _read(self, path: Path, name: str) -> None:
        try:
            stored: Mapping[str, Any] = read_json(path)
            if stored["schema"] > SCHEMA:
                raise BuildError(f"{name} has format version {stored['schema']}.", "Upgrade edgekiln to read it.")
            if other := [key for key, ours in self._made_for.items() if stored[key] != ours]:
                what = "release of TVM" if "tvm" in other else "CPU"
                warn(f"{name} was tuned for another {what}, so it is not used. {AGAIN}")
                return
            for each in stored["records"]:
                workload = ms.database.Workload.from_json(each["workload"])
                self.add(ms.database.TuningRecord.from_json(each["record"], workload))
        except BuildError:
            raise
        except Exception:  # TVM raises whichever of Python's errors its C++ names
            raise BuildError(f"{name} is not a sound tuning database.", "Restore it, or delete it.") from None


def workload_of(kernel: Any) -> Any:
    """Wraps a kernel as MetaSchedule knows it: by its structure, whatever the graph calls it."""
    return tvm.IRModule({"main": kernel.with_attr("global_symbol", "main")})


def replay(record: Any, kernel: Any) -> Any:
    """Applies a record's schedule to a kernel."""
    schedule = tvm.s_tir.Schedule(kernel)
    record.trace.apply_to_schedule(schedule, remove_postproc=False)
    return schedule
