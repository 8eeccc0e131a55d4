"""The versions of what a step uses of the Python that runs doit, where no lock pins them."""

import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata

# By the name that is imported, the distributions that do its work. Any other is its own distribution.
DISTRIBUTIONS = {
    "PIL": ("pillow",),
    "google": ("protobuf",),
    "onnx": ("onnx", "ml-dtypes", "numpy", "protobuf"),
    "tflite": ("tflite", "flatbuffers", "numpy"),
    "yaml": ("pyyaml",),
}


def host_versions(imported: Iterable[str]) -> dict[str, str]:
    """Returns the version of Python, and of each of these libraries that is installed."""
    names = {name for library in imported for name in DISTRIBUTIONS.get(library, (library,))}
    versions = {name: version for name in sorted(names) if (version := _version(name))}
    return {"Python": f"{sys.version_info.major}.{sys.version_info.minor}", **versions}


@cache
def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
