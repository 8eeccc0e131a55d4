"""Runs a TFLite file in LiteRT, with its default kernels."""

from toolchain.targets.tflite.interpreter import LiteRuntime


class Runtime(LiteRuntime):
    """The plain runtime, under the name that a bundle looks for."""
