"""The toolchains that read models. BASE also runs every step that needs no other."""

from pathlib import Path

from toolchain.engine.environments import Environment

LOCKS = Path(__file__).parent / "locks"

BASE = Environment(
    name="base",
    purpose="ONNX, onnxruntime and image tools",
    lock=LOCKS / "base.txt",
    megabytes=440,
    download=140,
    preload=("numpy", "onnx", "onnxruntime"),
)
TORCH = Environment(
    name="torch",
    purpose="timm and transformers",
    lock=LOCKS / "torch.txt",
    megabytes=320,
    download=80,
    preload=("torch",),
)
TENSORFLOW = Environment(
    name="tensorflow",
    purpose="TensorFlow, Keras and tf2onnx",
    lock=LOCKS / "tensorflow.txt",
    python_version="3.12",
    megabytes=2450,
    download=750,
)
ULTRALYTICS = Environment(
    name="ultralytics",
    purpose="Ultralytics, which is under the AGPL-3.0",
    lock=LOCKS / "ultralytics.txt",
    megabytes=620,
    download=180,
)
