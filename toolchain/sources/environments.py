"""The toolchains that read models. BASE also runs every step that needs no other."""

from pathlib import Path

from toolchain.engine.environments import Environment

LOCKS = Path(__file__).parent / "locks"
BASE = Environment(
    "base", "ONNX, onnxruntime and image tools", LOCKS / "base.txt", "3.11", 440, ("numpy", "onnx", "onnxruntime"), 140
)
TORCH = Environment(
    "torch", "timm and transformers", LOCKS / "torch.txt", megabytes=320, download=80, preload=("torch",)
)
TENSORFLOW = Environment(
    "tensorflow", "TensorFlow, Keras and tf2onnx", LOCKS / "tensorflow.txt", "3.12", 2450, download=750
)
ULTRALYTICS = Environment(
    "ultralytics", "Ultralytics, which is under the AGPL-3.0", LOCKS / "ultralytics.txt", megabytes=620, download=180
)
