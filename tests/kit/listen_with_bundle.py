"""Runs a voice detector's bundle on recordings, and writes each window's score to scores.npy.

Arguments: the unpacked bundle, and an .npz file of recordings. A Rockchip bundle runs in that toolchain, and also needs
the model and the contract that it was compiled from in float16. The simulator loads no .rknn file, so the network is
built again, and must export to the very bytes in the bundle.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

RATE = 16000


def stand_in_for_the_board(bundle, model, contract):
    from toolchain.records.files import ModelFiles
    from toolchain.targets.rknn.requests import Approach, ForChip
    from toolchain.targets.rknn.workers.network import Network
    from toolchain.targets.rknn.workers.toolkit import Built

    (entry,) = json.loads((bundle / "manifest.json").read_text())["models"]
    how = entry["compilation"]
    files = ModelFiles({"model.onnx": model, "contract.json": contract})
    network = Network.read(ForChip(model=files, calibration={}, chip=entry["runtime"]["chip"], config=how["config"]))
    built = Built(network, Approach(how["route"], how["disabled_rules"], how["float_nodes"]), to_export=True)
    built.export(Path("again.rknn"))
    assert Path("again.rknn").read_bytes() == (bundle / entry["file"]).read_bytes()
    simulator = built._rknn
    simulator.init_runtime()
    board = SimpleNamespace(
        load_rknn=lambda path: 0,
        init_runtime=lambda core_mask: 0,
        inference=simulator.inference,
        release=lambda: None,
    )
    sys.modules["rknnlite"] = sys.modules["rknnlite.api"] = SimpleNamespace(RKNNLite=lambda: board)


def main(bundle, recordings, *compiled_from):
    if compiled_from:
        stand_in_for_the_board(bundle, *compiled_from)
    sys.path.insert(0, str(bundle))
    from predict import load

    with load(bundle) as model, np.load(recordings) as sounds:
        windows = [window for name in sounds.files for window in model(sounds[name], rate=RATE)]
    np.save("scores.npy", [np.ravel(window["answers"][0]["values"])[0] for window in windows])


main(*map(Path, sys.argv[1:]))
