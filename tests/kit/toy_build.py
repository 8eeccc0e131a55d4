"""Builds tasks of a small graph with the engine alone, in this folder: python -m kit.toy_build TASK..."""

import sys
from pathlib import Path

from kit.toys import Big, Head, Where
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Graph, TaskId
from toolchain.engine.scheduling.repair import building
from toolchain.engine.tools import Tool
from toolchain.sources.environments import BASE
from toolchain.terminal.steps import StepPrinter, console_on

graph = Graph()
big = graph.node(TaskId("big"))(lambda: Big(seed=Path("seed.txt").absolute()).step(BASE))
for length in (10, 20):
    graph.node(TaskId(f"head{length}"), big, folder="heads")(
        lambda made, length=length: Head(big=made["big.bin"], length=length).step(BASE)
    )
graph.node(TaskId("peek"), big, folder="peeks")(
    lambda made: Head(big=made["big.bin"], length=made["big.bin"].read_bytes()[0]).step(BASE)
)
for name, traits in {
    "compile": {"tool": Tool("toy-compiler", "Buy it.")},
    "probe": {"device": "board"},
    "probe-other": {"device": "other"},
    "time": {"alone": True},
}.items():
    graph.node(TaskId(name), folder=name)(lambda name=name, traits=traits: Where(name=name).step(HOST, **traits))

with building(graph, Path("artifacts").absolute(), StepPrinter(console_on()), 600) as build:
    for name in sys.argv[1:] * 2:  # as doit's groups do, at the end ask for each again
        build.make(graph.nodes[name])
    build.finish_sharing()
print(*build.warnings, sep="\n")
sys.exit(any(record.status == "failed" for record in build.records.values()))
