"""The crops that a later stage sees, as a dataset."""

from dataclasses import replace

from toolchain.config.schema import Dataset
from toolchain.data.nodes import LabelForm, Part
from toolchain.data.requests import MakeSamples
from toolchain.engine.graph import Graph, Node, Result, Step, TaskId
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex
from toolchain.sources.environments import BASE


class Crops:
    """A `SampleSource` without labels, whose files and index are the result of one node."""

    label_files = None
    class_files = None

    def __init__(self, graph: Graph, *, name: str, part: str, cut: Node, index: str = DatasetIndex.FILE) -> None:
        """Wraps the node that cuts the crops. `name` is for people, and `part` ends the names of tasks."""
        self.name = name
        self.settings = Dataset(source=name)
        self.files = cut
        self.whole = Part(data=self, name=part, node=cut, index=index)
        self._graph = graph

    def add_labels(self, model: str, form: LabelForm, part: Part) -> None:
        return None

    def add_samples(self, model: str, contract: Node, part: Part) -> Node:
        def samples(settled: Result, indexed: Result, cut: Result) -> Step:
            # As for any images, the pixels do not depend on how they are normalised later.
            inputs = [replace(each, scale=1.0, mean=(), std=()) for each in Contract.load(settled.files).inputs]
            files = {each.file: cut[each.file] for each in part.read(indexed).samples}
            return MakeSamples(image=files, index=indexed[part.index], inputs=inputs).step(BASE)

        task = TaskId("samples", model, part.name)
        return self._graph.node(task, settled=contract, indexed=part.node, cut=self.files)(samples)
