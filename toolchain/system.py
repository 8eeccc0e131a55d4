"""What works on systems other than Linux. It imports nothing that they lack."""

import sys

WINDOWS = (
    "edgekiln does not build on Windows, and neither do the vendors' compilers. Run `wsl --install`, and install "
    "edgekiln inside that Linux. A bundle's predict.py needs no edgekiln."
)
MACOS = (
    "On macOS, edgekiln has not been tested. `init`, `inspect` and the targets onnx and litert should work. "
    "The targets rknn, edgetpu, memryx and tvm need Linux on x86-64: use `docker run --platform linux/amd64`."
)


def check_system() -> None:
    if sys.platform == "win32":
        sys.exit(WINDOWS)
    if sys.platform == "darwin":
        print(MACOS, file=sys.stderr)
