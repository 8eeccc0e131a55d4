"""Makes the real onnxruntime misbehave in a device's Python."""

import textwrap

from kit.project import wait_until

HOOK = """\
import os, pathlib, time
import onnxruntime

folder, real, calls = pathlib.Path(__file__).parent, onnxruntime.InferenceSession.run, 0

def run(session, *arguments):
    global calls
    calls += 1
{}
    return real(session, *arguments)

onnxruntime.InferenceSession.run = run
"""
STALL = """\
if calls == 3 and not (folder / "pid").exists():
    (folder / "pid").write_text(str(os.getpid()))
    time.sleep(600)
"""


def before_each_inference(folder, code):
    """The device's `variables` that make it so."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sitecustomize.py").write_text(HOOK.format(textwrap.indent(code, "    ")))
    return {"PYTHONPATH": folder, "PYTHONDONTWRITEBYTECODE": "1"}


def stalled(folder):
    """Waits until STALL has struck, and gives the process that it holds."""
    wait_until(lambda: (folder / "pid").exists() and (folder / "pid").read_text())
    return int((folder / "pid").read_text())
