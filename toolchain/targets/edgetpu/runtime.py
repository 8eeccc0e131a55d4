"""Runs a TFLite file on Edge TPUs, through libedgetpu."""

from __future__ import annotations

import ctypes
import platform
import re
from pathlib import Path
from typing import Any

from toolchain.targets.tflite.interpreter import LiteRuntime, TfliteEntry, first_of, litert

_LIBRARY = {"Darwin": "libedgetpu.1.dylib", "Windows": "edgetpu.dll"}.get(platform.system(), "libedgetpu.so.1")
_BUILDS = "github.com/feranick/libedgetpu has current builds."


class Runtime(LiteRuntime):
    """`unit` is a device such as `usb:0`, or several: `pci:0,pci:1`. They take a segment each, or else a frame each."""

    def __init__(self, folder: Path, artifact: TfliteEntry, unit: str | None = None) -> None:
        self._pycoral = first_of("pycoral.utils.edgetpu")  # PyPI has an unrelated pycoral, which lacks this module
        self._delegates: dict[str, object] = {}
        super().__init__(folder, artifact, unit)

    def describe(self) -> dict[str, Any]:
        return {"name": "libedgetpu", "version": self._version(), "through": "pycoral" if self._pycoral else "delegate"}

    def objections(self) -> list[str]:
        needed = self._artifact["runtime"].get("version")
        found = self._version()
        if needed and found and int(found) < int(needed):
            return [f"The file needs version {needed} of the Edge TPU runtime, and this is version {found}."]
        return []

    def close(self) -> None:
        super().close()
        self._delegates.clear()

    def _interpreter(self, path: str, unit: str, **options: Any) -> Any:
        try:
            if self._pycoral:
                return self._pycoral.make_interpreter(path, device=unit or None)
            if unit not in self._delegates:
                self._delegates[unit] = litert().load_delegate(_LIBRARY, {"device": unit} if unit else {})
            return super()._interpreter(path, unit, experimental_delegates=[self._delegates[unit]])
        except OSError as error:
            raise RuntimeError(f"{error}. Install libedgetpu, built for this version of TFLite: {_BUILDS}") from None
        except ValueError as error:
            if "delegate" not in str(error):
                raise
            device = f"The Edge TPU {unit} does not answer" if unit else "No Edge TPU answers"
            raise RuntimeError(f"{device}: {str(error).strip()}. Check its cable and its permissions.") from None

    def _version(self) -> str | None:
        """Returns the version of the installed libedgetpu, or None if it cannot be told."""
        if self._pycoral:
            text = self._pycoral.get_runtime_version()
        else:
            try:
                ask = ctypes.CDLL(_LIBRARY).edgetpu_version
            except (OSError, AttributeError):
                return None
            ask.restype = ctypes.c_char_p
            text = ask().decode()
        found = re.search(r"RuntimeVersion\((\d+)\)", text)
        return found[1] if found else None
