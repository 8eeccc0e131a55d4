"""Kills at seeded moments, and a full disk. Each ends in a correct build or a clear error."""

import json
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from kit.project import BIN, is_alive, wait_until
from kit.team import bundles_of, checkout
from toolchain.engine.keys.hashes import sha256_of

CACHE = "EDGEKILN_REMOTE_CACHE"


@pytest.fixture(scope="module")
def calm(plain_build):
    """A build that nothing disturbed."""
    return plain_build


def shipped(artifacts):
    files = (path for folder in ("net", "release") for path in (artifacts / folder).rglob("*"))
    return {path.relative_to(artifacts): sha256_of(path) for path in files if path.is_file()}


def assert_nothing_is_corrupt(artifacts, calm, *stores):
    assert shipped(artifacts).items() <= shipped(calm / "artifacts").items()
    for blob in (blob for store in stores for blob in store.glob("v1/blobs/*/*") if blob.suffix != ".part"):
        assert sha256_of(blob) == blob.name


def kill_during_a_build(project, dice):
    """After so many steps and a moment more, kills the build or one of its processes."""
    process = project.start("build")
    steps = dice.choice((0, 1, 1, 2, 3))
    pause = dice.uniform(0, 0.3)
    choice = dice.random()
    wait_until(lambda: process.poll() is not None or psutil.Process(process.pid).num_threads() > 1)
    lines = [process.stdout.readline() for _ in range(steps)]
    time.sleep(pause)
    family = []
    killed = False
    with suppress(psutil.NoSuchProcess, ProcessLookupError):
        family = psutil.Process(process.pid).children(recursive=True)
        if process.poll() is None:
            victim = family[int(2 * choice * len(family))] if family and choice < 0.5 else process
            victim.send_signal(signal.SIGKILL)
            killed = True
    text = "".join(lines) + process.stdout.read()
    process.wait()
    assert "Traceback" not in text and "warning" not in text, text
    assert process.returncode in (0, -signal.SIGKILL) or "killed (SIGKILL)" in text, text
    wait_until(lambda: not any(is_alive(each.pid) for each in family), 30)
    return killed, process.returncode == 0, {line.split()[1] for line in text.splitlines() if line.startswith("built ")}


@pytest.mark.parametrize("wanted", [12, pytest.param(50, marks=pytest.mark.thorough)])
def test_kills_at_seeded_moments(calm, tmp_path, wanted):
    dice = random.Random(0)
    kills = 0
    rounds = 0
    while kills < wanted:
        # A checkout that fills a cache takes turns with one that reads it.
        cache = tmp_path / f"cache-{rounds // 2}"
        rounds += 1
        project = checkout(calm, tmp_path / str(rounds), **{CACHE: str(cache)}).with_hashes_of(calm)
        finished = False
        done = set()
        while not finished:
            killed, finished, built = kill_during_a_build(project, dice)
            assert done.isdisjoint(built), "work that was finished was lost"
            assert rounds % 2 or not built, "the cache was left incomplete"
            if killed:
                kills += 1
            done |= built
            assert_nothing_is_corrupt(project / "artifacts", calm, project.store, cache)
            if kills >= wanted and not finished:
                project.doit("build")
                finished = True
        assert shipped(project / "artifacts") == shipped(calm / "artifacts")


class SmallDisk:
    """A tmpfs in a mount namespace of its own, reached through the process that holds it."""

    def __init__(self, folder):
        folder.mkdir()
        script = 'mount -t tmpfs -o size=16m none "$0" && echo mounted && exec cat'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.mounted = self.holder.stdout.readline() == b"mounted\n"
        self.inside = folder
        self.path = Path(f"/proc/{self.holder.pid}/root{folder}")

    def build(self, project, ok=True):
        entering = ["--target", str(self.holder.pid), "--user", "--mount", "--preserve-credentials"]
        command = ["env", "--chdir", project.root, BIN / "doit", "build"]
        return project.doit(*entering, *command, program=shutil.which("nsenter"), ok=ok)

    def leave(self, size):
        (self.path / "ballast").unlink(missing_ok=True)
        (self.path / "ballast").write_bytes(bytes(max(0, shutil.disk_usage(self.path).free - size)))


@pytest.fixture
def disk(tmp_path):
    small = SmallDisk(tmp_path / "disk")
    with small.holder:
        if not small.mounted:
            pytest.skip("this system lets no test mount a small disk")
        yield small


@pytest.mark.parametrize("place", ["store", "artifacts"])
def test_a_full_disk(calm, disk, tmp_path, place):
    project = checkout(calm, tmp_path)
    artifacts = project / "artifacts"
    if place == "store":
        project.with_hashes_of(calm).variables["EDGEKILN_CACHE"] = str(disk.inside)
    else:
        shutil.copytree(calm.store, project.store)
        artifacts.symlink_to(disk.inside)
        artifacts = disk.path
    for room in (0, 4096, 12_000, 24_000, 40_000):
        disk.leave(room)
        outcome = disk.build(project, ok=False)
        assert "The disk is full" in outcome.text, outcome.text
        assert_nothing_is_corrupt(artifacts, calm, disk.path)
    disk.leave(2**24)
    disk.build(project)
    assert shipped(artifacts) == shipped(calm / "artifacts")

    disk.leave(0)
    disk.build(project.edit('"1.0"', '"2.0"'), ok=False)
    report = artifacts / "report.json"
    assert not report.exists() or json.loads(report.read_text())["status"] == "failed"


def test_a_full_shared_cache_fails_nothing(calm, disk, tmp_path):
    project = calm.copy_to(tmp_path)
    project.variables[CACHE] = str(disk.path)
    disk.leave(24_000)
    assert "could not be written to: [Errno 28] No space left" in project.doit("build").text
    assert_nothing_is_corrupt(project / "artifacts", calm, disk.path)
    assert not list(disk.path.rglob("*.part"))
    disk.leave(2**24)
    assert "warning" not in project.doit("build").text
    second = checkout(project, tmp_path / "second")
    assert second.doit("build").built == set() and bundles_of(second) == bundles_of(calm)
