"""What every stand-in starts with."""

import json
import os
import signal
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["STAND_IN"])
BEHAVIOUR = json.loads((FOLDER / "behaviour.json").read_text())


def record(call):
    with (FOLDER / "calls.jsonl").open("a") as calls:
        print(json.dumps(call), file=calls)


def misbehave(stub):
    """The ways in which any compiler goes wrong."""
    print(BEHAVIOUR.get("says", ""), flush=True)
    if BEHAVIOUR.get("stub"):
        Path(stub).write_bytes(b"\x06\0\0\0TFL3")
    if BEHAVIOUR.get("hangs"):
        (FOLDER / "pid").write_text(str(os.getpid()))
        time.sleep(600)
    if BEHAVIOUR.get("crashes"):
        os.kill(os.getpid(), signal.SIGSEGV)
    if "status" in BEHAVIOUR:
        sys.exit(BEHAVIOUR["status"])
