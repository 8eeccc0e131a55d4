"""Google's PyCoral, with one device. It runs the plain model that the stand-in compiler left in the file."""

from pathlib import Path

from ai_edge_litert.interpreter import Interpreter


def make_interpreter(model_path_or_content, device=None):
    if device not in (None, "usb", ":0", "usb:0"):
        raise ValueError("Failed to load delegate from libedgetpu.so.1\n")
    return Interpreter(model_content=Path(model_path_or_content).read_bytes().partition(b"PLAIN:")[2])


def get_runtime_version():
    return "BuildLabel(COMPILER=6.3.0,DATE=Jul  9 2021,TIME=15:00:00), RuntimeVersion(14)"
