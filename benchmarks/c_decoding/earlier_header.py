"""Has the earlier release write its c/ folder for a model of today's bundle. run.py starts it in that release's tree.

Usage: earlier_header.py BUNDLE MODEL OUTPUTS FOLDER
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

from toolchain.board.decoding import Settings
from toolchain.engine.files import files_in
from toolchain.kinds.base import installed_kinds
from toolchain.records.artifact import Software, TensorSpec
from toolchain.records.manifest import SelfTest
from toolchain.records.packed import Packed
from toolchain.records.reading import Decoding
from toolchain.targets.rknn.target import TARGET
from toolchain.targets.rknn.workers.header_file import c_program


def main(bundle, name, outputs, folder):
    (model,) = (each for each in json.loads((bundle / "manifest.json").read_text())["models"] if each["name"] == name)
    kind = installed_kinds()[model["task"]]
    if model["decoder"] not in kind.decoders:
        return
    settings = {key: value for key, value in model["decoding"]["settings"].items() if key in Settings._fields}
    entry = SimpleNamespace(
        file=model["file"],
        runtime=Software.from_json(model["runtime"]),
        inputs=[TensorSpec.from_json(each) for each in model["inputs"]],
        outputs=[TensorSpec.from_json(each) for each in model["outputs"]],
        self_test=SelfTest.from_json(model["self_test"]),
        decoding=Decoding(settings, decoder=kind.decoders[model["decoder"]].function, answers=kind.answers),
        host_tail=model.get("host_tail"),
        labels=None,
    )
    texts = c_program(Packed(entry, files_in(bundle), outputs, files_in(TARGET.companion.sources)))
    for file in ("predict.c", "model.h"):
        (folder / file).write_text(texts[f"c/{file}"])


main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
