"""Maps the first `mapped` operators, or all. The plain model trails the file, for the stand-in runtimes to run."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from kit import tflite
from kit.standins.script import BEHAVIOUR, misbehave, record
from toolchain.targets.tflite.workers.flatbuffer import read_tflite

VERSION = BEHAVIOUR.get("version", "16.0.384591198")
BANNER = f"Edge TPU Compiler version {VERSION}"


def arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("-v", "--version", action="version", version=BANNER)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("-o", type=Path, default=Path())
    parser.add_argument("-s", action="store_true")
    parser.add_argument("-m", type=int, default=14)
    parser.add_argument("-n", type=int, default=1)
    if VERSION.startswith("16"):
        for flag in ("-d", "-a"):
            parser.add_argument(flag, action="store_true")
        for flag in ("-k", "-t"):
            parser.add_argument(flag, type=int)
    return parser.parse_args()


def compile_part(given, source, stem, operators, needed):
    count = 0 if given.m < 12 else BEHAVIOUR.get("mapped", len(operators))
    mapped = operators[:count]
    left = operators[count:]
    read_later = needed | {each.name for op in left for each in op.inputs}
    kept = [*([tflite.accelerated(mapped, read_later, str(given.models), given.m)] if mapped else []), *left]
    made = {each.name for op in kept for each in op.outputs}
    inputs = [each for op in kept for each in op.inputs if each.is_activation and each.name not in made]
    outputs = [each for op in kept for each in op.outputs if each.name in needed]
    target = given.o / f"{stem}_edgetpu.tflite"
    target.write_bytes(tflite.write(kept, inputs, outputs, "Exported from Subgraph.") + b"PLAIN:" + source.read_bytes())

    statuses = ["Mapped to Edge TPU"] * len(mapped) + ["Operation not supported"]
    statuses += ["More than one subgraph is not supported"] * len(left)
    rows = Counter(zip((op.name for op in operators), statuses, strict=False))
    table = "Operator                       Count      Status\n\n"
    table += "\n".join(f"{name:<31}{count:<11}{status}" for (name, status), count in rows.items())
    target.with_suffix(".log").write_text(f"{BANNER}\nInput: {source}\nOutput: {target.name}\n\n{table}\n")
    print(f"\nInput model: {source}\nInput size: 2.87MiB\nOutput model: {target}\nOutput size: 3.46MiB")
    print(f"On-chip memory used for caching model parameters: {len(operators)}.50KiB")
    print("On-chip memory remaining for caching model parameters: 3.66MiB")
    print(f"Off-chip memory used for streaming uncached model parameters: {BEHAVIOUR.get('streams', '0.00B')}")
    print(f"Number of Edge TPU subgraphs: {int(bool(mapped))}\nTotal number of operations: {len(operators)}")
    if left:
        print(f"Number of operations that will run on Edge TPU: {len(mapped)}")
        print(f"Number of operations that will run on CPU: {len(left)}")
    print(f"\n{table}" if given.s else "See the operation log file for individual operation details.")


def main():
    given = arguments()
    record(sys.argv[1:])
    print(BANNER)
    misbehave(given.o / f"{given.models[0].stem}_edgetpu.tflite")
    if getattr(given, "d", False):
        print(f"Searching for valid delegate with step {given.k}")
        print("Try to compile segment with 9 ops\nCompilation failed: Internal error.\nCompilation failed! ")
        print("Try to compile segment with 8 ops\nIntermediate tensors: a,b")
    elif BEHAVIOUR.get("too_large"):
        sys.exit(
            "Compilation failed: Compilation failed due to large activation tensors in model.\nCompilation failed! "
        )
    print("\nModel compiled successfully in 912 ms.")
    for source in given.models:
        plain = read_tflite(source)
        each = -(-len(plain.operators) // given.n)
        for at in range(given.n):
            later = [tensor for op in plain.operators[(at + 1) * each :] for tensor in op.inputs]
            stem = f"{source.stem}_segment_{at}_of_{given.n}" if given.n > 1 else source.stem
            needed = {tensor.name for tensor in (*plain.outputs, *later)}
            compile_part(given, source, stem, plain.operators[at * each : (at + 1) * each], needed)
    if VERSION.startswith("16"):
        print("Compilation child process completed within timeout period.\nCompilation succeeded! ")


main()
