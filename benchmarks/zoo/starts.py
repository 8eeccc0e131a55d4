"""Whether `edgekiln init` finds each zoo model's settings, given only its validation data and any open size.

Usage: .venv/bin/python benchmarks/zoo/starts.py CORPUS FOLDER [--models NAME ...] [--no-labels]
It is right where its project has the task, the decoder and the pixels of the one in zoo.toml.
"""

import argparse
import json
import tomllib
from pathlib import Path

import tomlkit
from builds import read_zoo

from kit.project import Project

# The zoo builds this model as `generic`, to measure all its outputs as plain values. This is what it is.
TRUE_SETTINGS = {
    "mediapipe-hand": {"task": "pose", "decoder": "mediapipe-hand", "input": {"preset": "mediapipe-landmarks"}},
}


def settled(project, name):
    """The task, the decoder, and the values that black and white pixels become."""
    project.doit(f"contract:{name}")
    contract = json.loads(project.stored(f"contract:{name}", "contract.json").read_text())
    model = tomllib.loads((project / "models.toml").read_text())["models"][name]
    (spec,) = contract["inputs"]
    pairs = list(zip(spec["mean"], spec["std"], strict=True))
    return {
        "task": model.get("task", "generic"),
        "decoder": model.get("decoder") or contract.get("decoder"),
        "scale": [round((pixel * spec["scale"] - mean) / std, 3) for pixel in (0, 255) for mean, std in pairs],
        **{key: spec["picture"][key] for key in ("color", "resize")},
    }


def row(name, zoo, folder, labelled):
    model = zoo["models"][name] | TRUE_SETTINGS.get(name, {})
    data = zoo["datasets"][model["validation"]]
    size = model.get("input", {}).get("size")
    known, found = (Project(folder / name / title, folder / "store") for title in ("known", "found"))
    known.write("models.toml", tomlkit.dumps({"datasets": zoo["datasets"], "models": {name: model}}))
    flags = ["--labels", data["labels"]] if labelled and "labels" in data else []
    flags += ["--size", "{width}x{height}".format(**size)] if size else []
    said = found.edgekiln("init", model["source"], "--name", name, "--data", data["source"], *flags)
    (found / "init.log").write_text(said)
    ours = settled(found, name)
    theirs = settled(known, name)
    wrong = [f"{key} {ours[key]}" for key in theirs if ours[key] != theirs[key]]
    asked = [line.split()[0] for line in said.splitlines() if "# GUESS" in line]
    return name, "yes" if "--labels" in flags else "no", ", ".join(wrong) or "-", ", ".join(asked) or "-"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--no-labels", action="store_true")
    options = parser.parse_args()
    zoo = read_zoo(options.corpus, folder := options.folder.resolve())
    print("| Model | Labels | Wrong | Marked as a guess |\n|---|---|---|---|")
    for name in options.models or zoo["models"]:
        print("|", " | ".join(row(name, zoo, folder, not options.no_labels)), "|", flush=True)


if __name__ == "__main__":
    main()
