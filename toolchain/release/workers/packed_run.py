"""Unpacks a bundle and runs it in a plain process. This needs only numpy, so it works in any target's toolchain."""

import pickle
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from toolchain.board.arrays import Tensors
from toolchain.board.selftest import distance
from toolchain.engine.files import read_json, under
from toolchain.errors import BuildError
from toolchain.records.files import OUTPUTS
from toolchain.release.contents import MANIFEST
from toolchain.release.requests import ANSWERED, RunPacked
from toolchain.release.workers import packed_script
from toolchain.release.workers.judged_samples import judged_samples
from toolchain.release.workers.packed_script import Case, Observation, Trial

NOT_RELEASED = "The bundle is not released."


def run_packed(out: Path, request: RunPacked) -> str:
    """Publishes a bundle whose runtime needs the target's own toolchain, if that gives the gate's outputs."""
    ((name, archive),) = under(request.packed, "dist/").items()
    bundle = unpacked(archive)
    trials = []
    for entry in read_json(bundle / MANIFEST)["models"]:
        facts = under(request.facts, f"{entry['name']}/")
        if OUTPUTS in facts:
            states = [each["name"] for each in entry["inputs"] if "state" in each]
            cases = [
                Case(
                    title=f"validation sample {number}",
                    given=None,
                    crops={},
                    size=each.size,
                    steps=[step for step in each.steps if step["outputs"]],
                    is_whole=False,
                    follows=each.follows,
                )
                for number, each in enumerate(islice(judged_samples(facts, states=states), ANSWERED), start=1)
            ]
            trials.append(Trial(entry=entry, predicts=False, runs=True, cases=cases))
    observe(bundle, trials)
    for file, path in request.packed.items():
        (out / file).parent.mkdir(exist_ok=True)
        shutil.copyfile(path, out / file)
    return summary_of(out / "dist" / name)


def summary_of(archive: Path) -> str:
    return f"{archive.name}, {archive.stat().st_size / 1e6:.1f} MB"


def unpacked(archive: Path) -> Path:
    """Unpacks a bundle into the worker's folder, and returns the bundle's own."""
    with tarfile.open(archive) as tar:
        tar.extractall("unpacked", filter="data")
    (folder,) = Path("unpacked").absolute().iterdir()
    return folder


def observe(bundle: Path, trials: Sequence[Trial]) -> list[list[Observation]]:
    """Returns what each trial saw of each case.

    It refuses a bundle that fails, or whose runtime gives other outputs.
    """
    if not trials:
        return []
    results: list[list[Observation] | str] = run_script(Path(packed_script.__file__), bundle, trials)
    observations = []
    for trial, result in zip(trials, results, strict=True):
        if isinstance(result, str):
            raise BuildError(f"{trial['entry']['name']} does not run from its bundle: {result}", cure_for(trial))
        _check_outputs(trial, result)
        observations.append(result)
    return observations


def run_script(script: Path, bundle: Path, question: object) -> Any:
    """Runs a script that uses the bundle in a plain process, and gives its answer. Both are pickled."""
    asked = Path("question.pickle").absolute()
    answered = Path("answer.pickle").absolute()
    asked.write_bytes(pickle.dumps(question))
    answered.unlink(missing_ok=True)
    elsewhere = Path("elsewhere")  # so that nothing is found by a relative path
    elsewhere.mkdir(exist_ok=True)
    command = [sys.executable, "-I", "-B", script.absolute(), bundle, asked, answered]
    status = subprocess.run(list(map(str, command)), cwd=elsewhere, check=False).returncode
    if status or not answered.exists():
        raise BuildError(f"Running the packed bundle ended its process, with status {status}.", NOT_RELEASED)
    return pickle.loads(answered.read_bytes())


def cure_for(trial: Trial) -> str:
    """Says whose fault it is that a model does not give the gate's answers from its bundle."""
    if "own_decoder" not in trial["entry"].get("decoding", {}):
        return f"{NOT_RELEASED} The fault is in edgekiln, or in the plugin of this target or task."
    return (
        f"{NOT_RELEASED} A decoder must depend only on its arguments, the modules that it names in import "
        "statements, and its DATA_FILES. If it shares its module with a metric or a loader, give it one of its own."
    )


def _check_outputs(trial: Trial, observations: list[Observation]) -> None:
    """Holds the runtime's outputs to the gate's. They may come from another CPU, so the self-test's limits apply."""
    pairs: list[tuple[Tensors, Tensors]] = []
    for case, observation in zip(trial["cases"], observations, strict=True):
        for step, seen in zip(case["steps"], observation["steps"], strict=False):
            if step["outputs"] and "outputs" in seen:
                pairs += zip(seen["outputs"], step["outputs"], strict=True)
    for name, allowed in trial["entry"]["self_test"]["tolerances"].items():
        if pairs and allowed is not None:
            error = distance([ours[name] for ours, _ in pairs], [theirs[name] for _, theirs in pairs])
            if error > allowed:
                raise BuildError(
                    f"From its bundle, {trial['entry']['name']} gives an output {name!r} that is {error:.1%} from the "
                    f"one that the gate judged, where {allowed:.0%} is allowed.",
                    f"{NOT_RELEASED} The target's runtime.py does not run the file as its validation did.",
                )
