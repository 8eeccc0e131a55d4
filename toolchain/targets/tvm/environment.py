from pathlib import Path

from toolchain.engine.environments import Environment

TVM = Environment(
    "tvm",
    "Apache TVM and a linker",
    Path(__file__).parent / "locks/tvm.txt",
    megabytes=1060,
    download=320,
    preload=("tvm",),
)
