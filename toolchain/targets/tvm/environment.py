from pathlib import Path

from toolchain.engine.environments import Environment

TVM = Environment(
    name="tvm",
    purpose="Apache TVM and a linker",
    lock=Path(__file__).parent / "locks/tvm.txt",
    megabytes=1060,
    download=320,
    preload=("tvm",),
)
