"""Releases the plain file as it is."""

import shutil
from pathlib import Path

from toolchain.records.artifact import Artifact, Software
from toolchain.targets.litert.requests import Ship
from toolchain.targets.tflite.requests import Ends
from toolchain.targets.workers.artifact import ship_tail

SETUP = "Install ai-edge-litert with pip. On Android, add the library com.google.ai.edge.litert:litert."


class LiteArtifact(Artifact, kw_only=True):
    stateful: bool | None = None  # as in Ends


def ship(out: Path, request: Ship) -> str:
    dist = out / "dist"
    dist.mkdir()
    file = shutil.copyfile(request.model, dist / f"{request.name}.tflite")
    ends = Ends.read(request.ends)
    LiteArtifact(
        inputs=ends.inputs,
        outputs=ends.outputs,
        stateful=ends.stateful,
        file=file.name,
        precision="int8",
        runtime=Software(name="litert"),
        float_mac_share=0.0,
        host_tail=ship_tail(dist, request.name, request.tail),
        setup=SETUP,
    ).save(out)
    return f"{file.stat().st_size / 1e6:.1f} MB"
