"""Stand-ins for the vendors' programs that cannot be installed, which behave as those are documented to."""

import json
import shlex
import sys
from pathlib import Path

HERE = Path(__file__).parent


class StandIn:
    """A program in a folder of its own, with the Python of its "SDK" beside it."""

    def __init__(self, folder, name):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.path = folder / name
        paths = shlex.quote(f"{HERE.parents[1]}:{HERE / 'sdk'}")
        python = f"PYTHONPATH={paths} STAND_IN={shlex.quote(str(folder))} exec {shlex.quote(sys.executable)}"
        for path, line in ((self.path, f"{python} -m kit.standins.{name}"), (folder / "python", python)):
            path.write_text(f'#!/bin/sh\n{line} "$@"\n')
            path.chmod(0o755)
        self.behave()

    def behave(self, **behaviour):
        (self.folder / "behaviour.json").write_text(json.dumps(behaviour))
        (self.folder / "calls.jsonl").write_text("")
        return self

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls.jsonl").read_text().splitlines()]
