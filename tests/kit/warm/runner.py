"""The runner of a forked build: it borrows the session's servers, and replays steps that have run before."""

import json
import shutil
from dataclasses import replace

from kit.warm.server import MODULES
from toolchain.engine.execution.launcher import run_worker
from toolchain.engine.execution.runner import Runner
from toolchain.engine.execution.setups import setup_for
from toolchain.engine.files import copy_files, files_in, locked
from toolchain.engine.graph import Result
from toolchain.engine.keys.parts import input_files
from toolchain.engine.keys.stamps import signature
from toolchain.engine.paths import environments_folder

TOOLCHAINS = environments_folder()  # as the session began. A test may name others, which end with it
# What workers import only while they run.
LATE_IMPORTS = ["numpy.random", "cv2", "PIL.Image", "PIL.BmpImagePlugin", "PIL.JpegImagePlugin", "PIL.PngImagePlugin"]
LATE_IMPORTS_OF = {"toolchain.sources.workers.from_torch": ["timm", "transformers.modeling_utils"]}


class WarmRunner(Runner):
    def __init__(self, store, hashes, folder, *, borrow, recordings):
        """`borrow` gives the socket of a setup's server. `recordings` is a folder, or None to replay nothing."""
        super().__init__(store, hashes, folder)
        self._borrow = borrow
        self._recordings = recordings

    def run(self, step, key, *, log, **options):
        if self._recordings is None or not _depends_only_on_its_key(step):
            return super().run(step, key, log=log, **options)
        recording = self._recordings / key
        with locked(self._recordings / f"{key}.lock"):
            if (recording / "result.json").exists():
                return self._replay(recording, key, log)
            before = _signatures_of_inputs(step)
            result = super().run(step, key, log=log, **options)
            if result.is_reusable and _signatures_of_inputs(step) == before:
                _record(recording, result, log)
            return result

    def _replay(self, recording, key, log):
        log.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(recording / "log", log)
        with self._store.scratch(key) as scratch:
            copy_files(files_in(recording / "files"), scratch)
            files = self._store.take(scratch, self._hashes)
        noted = json.loads((recording / "result.json").read_text())
        return Result(files=files, summary=noted["summary"], warnings=tuple(noted["warnings"]))

    def _launcher(self, step):
        if step.alone or not _has_a_lasting_toolchain(step):
            return super()._launcher(step)
        requests = self._borrow(replace(setup_for(step), preload=()))
        return BorrowedServer(requests, _imports_of(step))


class BorrowedServer:
    def __init__(self, requests, modules):
        self._requests = requests
        self._modules = modules

    def run(self, work, log, timeout, tick):
        (work.parent / MODULES).write_text("\n".join(self._modules))
        with self._requests:
            return run_worker(self._requests, work, log, timeout, tick)


def _record(recording, result, log):
    copy_files(result.files, recording / "files")
    shutil.copyfile(log, recording / "log")
    (recording / "result.json").write_text(json.dumps({"summary": result.summary, "warnings": result.warnings}))


def _signatures_of_inputs(step):
    """If these change while a step runs, its result belongs to no key."""
    return {path: signature(path) for _, path in input_files(step) if path.exists()}


def _has_a_lasting_toolchain(step):
    return step.environment.lock is None or step.environment.python.is_relative_to(TOOLCHAINS)


def _depends_only_on_its_key(step):
    """Tests watch and disturb their devices, their tools and their own workers, so those always run."""
    if step.device or step.tool or step.alone:
        return False
    return step.worker.startswith("toolchain.") and _has_a_lasting_toolchain(step)


def _imports_of(step):
    """A test's own modules are left out, for another test may have others of the same name."""
    ours = [module for module in step.code if module.startswith("toolchain.")]
    late = [module for each in ours for module in LATE_IMPORTS_OF.get(each, [])]
    return [*step.environment.preload, *ours, *late, *LATE_IMPORTS]
