from pathlib import Path

from toolchain.engine.environments import Environment

BASE = Environment(
    "base",
    "ONNX, onnxruntime and image tools",
    Path(__file__).parent / "locks/base.txt",
    megabytes=380,
    preload=("numpy", "onnx", "onnxruntime"),
)
