"""The versions of rknn-toolkit2, each a toolchain."""

from pathlib import Path

from toolchain.engine.environments import Environment

TOOLKITS = {
    version: Environment(
        f"rknn-{version}",
        "rknn-toolkit2",
        lock=Path(__file__).parent / f"locks/rknn-{version}.txt",
        megabytes=640,
        download=200,
        preload=("rknn.api", "torch", "pkg_resources"),
    )
    for version in ("2.3.2", "2.5.0")
}
INT16_TYPES = {"2.3.2": "w16a16i", "2.5.0": "w16a16i_dfp"}  # the later toolkit refuses the earlier one's
