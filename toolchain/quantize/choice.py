"""Chooses the point of a front that a variant is built from. It never sees the validation set."""

from dataclasses import replace

from toolchain.config.variants import for_variant
from toolchain.engine.graph import Node, Result, TaskId, lineage
from toolchain.errors import BuildError
from toolchain.quantize.nodes import UNSEARCHED, files_of, front_of
from toolchain.records.cost import WORK, Pricing
from toolchain.records.front import Front, Point
from toolchain.records.frozen import Frozen
from toolchain.records.scheme import PORTABLE, QuantScheme
from toolchain.validate.model import ModelGraph


class Choice(Frozen, kw_only=True):
    """The plan of a node that hands on one quantized point's files."""

    subject: ModelGraph
    front: Node
    key: str  # the variant that it is for, or the target, if all its variants share it
    may_be_float: bool = False  # the user has named no precision, so no point that is slower than float will do
    ms_per_cost: float | None = 1.0  # where chips share a pricing. None if this one's speed is not known

    def __call__(self, front: Result) -> Result:
        return files_of(front, self.point(self.read(front) or UNSEARCHED))

    @property
    def pinned(self) -> str | None:
        """The name of the point that models.toml asks for, if it asks for one."""
        return for_variant(self.subject.model.quantize.point, self.subject.target, self.key)

    @property
    def is_open(self) -> bool:
        """Whether the variant may turn out to be the float model."""
        return self.may_be_float and self.pinned is None

    def read(self, result: Result) -> Front | None:
        """Gives the front with this chip's costs. A model that no search has seen has none."""
        front = Front.find(result.files)
        if front is None:
            return None
        if self.ms_per_cost is None:
            return replace(front, unit="work")
        points = [_scaled(point, self.ms_per_cost) for point in front.points]
        unquantized = _scaled(front.unquantized, self.ms_per_cost) if front.unquantized else None
        return replace(front, points=points, unquantized=unquantized)

    def point(self, front: Front) -> Point:
        """Chooses among the quantized points."""
        if self.pinned is None:
            return front.best(may_be_float=False, most_cost=self._most_cost(front))
        for point in front.points:
            if point.name == self.pinned:
                return point
        name = self.subject.name
        names = ", ".join(f'"{point.name}"' for point in front.points)
        raise BuildError(
            f'models.toml: {name} has no quantization "{self.pinned}" for {self.key}. It has {names}.',
            f"Other samples or settings give other points. Correct [models.{name}.quantize.point], or remove it.",
        )

    def has_rival(self, searched: Result) -> bool:
        """Tells whether the float model competes with the quantized ones."""
        front = self.read(searched)
        return self.is_open and front is not None and front.unquantized is not None

    def prefers_float(self, searched: Result) -> bool:
        """Tells whether the float model is a better choice than every quantized point."""
        front = self.read(searched)
        if front is None or front.unquantized is None or not self.is_open:
            return False
        most = self._most_cost(front)
        if most is not None and self.point(front).cost <= most < front.unquantized.cost:
            return False  # however little it saves, only int8 is in time
        return front.best(may_be_float=True, most_cost=most) == front.unquantized

    def _most_cost(self, front: Front) -> float | None:
        if front.unit != "ms":
            return None
        return self.subject.model.gate.max_ms_for(self.subject.target, self.key)


def quantized(
    subject: ModelGraph,
    scheme: QuantScheme = PORTABLE,
    *,
    all_int8: bool = False,
    pricing: Pricing = WORK,
    variant: str | None = None,
    may_be_float: bool = False,
    ms_per_cost: float | None = 1.0,
) -> Node:
    """Gives a node with the files of `subject.floats`, but with model.onnx in QDQ form.

    That is the cheapest quantization that holds, unless one is pinned. With a `variant`, the choice is that variant's
    own, and otherwise it is the whole target's.
    """
    single = subject.single or subject
    suffix = [variant.removeprefix(f"{single.target}-")] if variant else []
    front = front_of(single, scheme, all_int8=all_int8, pricing=pricing, may_be_float=may_be_float)
    choice = Choice(
        subject=single,
        front=front,
        key=variant or single.target,
        may_be_float=may_be_float,
        ms_per_cost=ms_per_cost,
    )
    # A target may ask for several schemes, and the front's name tells them apart.
    task = TaskId("point", single.target, *front.task.path, *suffix)
    chosen = single.graph.get(task) or single.graph.node(task, front=front)(choice)
    return subject.enlarged(chosen) if subject.single else chosen


def chosen_for(model: Node) -> Node | None:
    """Finds the node of `quantized` that a model is made from."""
    for node in reversed(lineage([model])):
        if isinstance(node.plan, Choice):
            return node
    return None


def choice_for(model: Node) -> Choice | None:
    """Finds the choice that a model is made from. A float model has none."""
    chosen = chosen_for(model)
    return chosen.plan if chosen and isinstance(chosen.plan, Choice) else None


def _scaled(point: Point, factor: float) -> Point:
    return replace(point, cost=point.cost * factor, host_cost=point.host_cost * factor)
