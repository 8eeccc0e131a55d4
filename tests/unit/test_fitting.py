"""Getting a model onto any chip. A toy compiler stands for a vendor's."""

import os
import signal
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pytest

from kit import models
from toolchain.onnx_graph.index import with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.targets.workers.fitting import Build, Fitting, UnbuildableError
from toolchain.targets.workers.isolation import isolated
from toolchain.targets.workers.surgery import up_to

MAP = [1, 4, 6, 6]
SAMPLE = {"x": np.random.default_rng(0).random(MAP, np.float32)}
WEIGHTS = {"w": np.random.default_rng(1).normal(size=(4, 4, 1, 1))}
STEM = [("Conv", "x w", "c"), ("Relu", "c", "r")]


def graph(nodes):
    return with_shapes(models.graph(STEM + nodes, {"x": MAP}, {"y": MAP}, WEIGHTS))


EARLY = graph([("Tanh", "r", "t"), ("Conv", "t w", "y")])
LATE = graph([("Tanh", "r", "t"), ("Add", "t r", "y")])


@dataclass(frozen=True)
class Toy:
    """Has one fault with Tanh in int8. Its product is the precision of each node."""

    fault: str
    has_float: bool = False
    in_float: frozenset[str] = frozenset()

    def compile(self, graph, *, checked):
        nodes = graph.graph.node
        faulty = [node.name for node in nodes if node.op_type == "Tanh" and node.name not in self.in_float]

        def work():
            if faulty and self.fault == "crashes":
                os.kill(os.getpid(), signal.SIGTERM)
            return {node.name: "float" if node.name in self.in_float else "int8" for node in nodes}

        return Build(
            isolated(work),
            unrunnable=faulty if faulty and self.fault == "unrunnable" else None,
            miscompiled=faulty[0] if faulty and self.fault == "miscompiled" else None,
        )

    def leaving_in_float(self, nodes):
        if not self.has_float or self.in_float.issuperset(nodes):
            return None
        return replace(self, in_float=self.in_float.union(nodes))


@pytest.mark.parametrize("fault", ["crashes", "miscompiled"])
def test_a_faulty_node_alone_goes_to_float(out, fault):
    fitted = Fitting(Toy(fault, has_float=True), EARLY, None).run()
    assert fitted.build == Build({"c_node": "int8", "r_node": "int8", "t_node": "float", "y_node": "int8"})
    assert fitted.tail is None


@pytest.mark.parametrize("fault", ["crashes", "miscompiled", "unrunnable"])
def test_without_float_it_moves_to_the_host_with_all_that_follows(out, fault):
    fitted = Fitting(Toy(fault), LATE, None).run()
    assert fitted.build == Build({"c_node": "int8", "r_node": "int8"})
    assert [node.name for node in fitted.moved] == ["t_node"]
    np.testing.assert_allclose(Session(fitted.tail)(Session(fitted.head)(SAMPLE))["y"], Session(LATE)(SAMPLE)["y"])


@pytest.mark.parametrize("fault", ["miscompiled", "unrunnable"])
def test_a_flaw_stays_on_record_if_too_much_would_move(out, fault):
    fitted = Fitting(Toy(fault), EARLY, None).run()
    assert "t_node" in getattr(fitted.build, fault)
    assert fitted.tail is None
    assert (fitted.cut.cut, fitted.cut.share) == (["r"], 0.5)


def test_a_crash_that_nothing_gets_round_names_its_node_and_a_cut(out):
    with pytest.raises(UnbuildableError, match="it crashed") as raised:
        Fitting(Toy("crashes"), EARLY, None).run()
    assert (raised.value.node.name, raised.value.cut.cut) == ("t_node", ["r"])


def test_after_a_few_nodes_of_one_type_all_of_that_type_go_to_float(out):
    names = ["r", *"abdefg", "y"]
    model = graph([("Tanh", before, after) for before, after in pairwise(names)])
    requests = []

    class Counting(Toy):
        def compile(self, graph, *, checked):
            requests.append(checked)
            return super().compile(graph, checked=checked)

    fitted = Fitting(Counting("crashes", has_float=True), model, None).run()
    assert list(fitted.build.product.values()) == ["int8"] * 2 + ["float"] * 7
    assert sum(requests) == 5


def test_a_part_never_ends_inside_a_fused_layer():
    model = graph([("Conv", "r w", "d"), ("Sigmoid", "d", "s"), ("Mul", "d s", "m"), ("Conv", "m w", "y")])
    ends = [[each.name for each in up_to(model, node, {"c", "d", "s"}).graph.output] for node in model.graph.node]
    assert ends == [["r"], ["r"], ["m"], ["m"], ["m"], ["y"]]


def test_a_layer_that_is_fused_with_a_sum_is_not_blamed_for_the_other_branch(out):
    model = graph([("Conv", "r w", "d"), ("Tanh", "r", "t"), ("Add", "d t", "y")])
    fitted = Fitting(Toy("crashes", has_float=True), model, None, fused={"c", "d"}).run()
    assert [name for name, precision in fitted.build.product.items() if precision == "float"] == ["t_node"]
