"""Looks past the end of a tail that picks the best candidates itself, as those of YOLOv10 and YOLO26 do."""

from onnx import ModelProto

from toolchain.kinds.detection.board.head import Head, Level, Place
from toolchain.kinds.detection.workers.direct.tracing import NoFitError
from toolchain.onnx_graph.index import Index, downstream, giving, with_shapes

FOLLOWING = ("keypoints", "mask_weights", "angle")


def before_ranking(tail: ModelProto, head: Head) -> tuple[ModelProto, Head]:
    """Cuts the tail back to the tables that it picks rows from, and binds the head to those instead of the picks."""
    index = Index(with_shapes(tail).graph)
    ranking = next((node for node in tail.graph.node if node.op_type == "TopK"), None)
    best = index.producer.get(ranking.input[0]) if ranking else None
    if ranking is None or best is None or best.op_type != "ReduceMax":
        raise NoFitError("it does not rank its candidates by their best class")
    scores = best.input[0]
    picked = downstream(tail.graph, ranking.output)
    gathers = [node for node in tail.graph.node if node.op_type.startswith("Gather")]
    gathered = [node.input[0] for node in gathers if node.output[0] in picked]
    tables = [name for name in dict.fromkeys(gathered) if name not in picked and name != scores]

    def rows_of(name: str) -> Place:
        width = index.shape(name)[-1] or 0
        return Place(name, start=0, columns=width, cell_step=width, anchor_step=0, column_step=1)

    listed = head.levels[0]
    count = index.shape(scores)[-2] or 0
    places = {}
    for part in ("box", *FOLLOWING):
        if place := getattr(listed, part):
            fitting = [name for name in tables if index.shape(name)[-2:] == [count, place.columns]]
            if not fitting:
                raise NoFitError(f"it picks no {part} from a table")
            tables.remove(fitting[0])
            places[part] = rows_of(fitting[0])

    level = Level(rows=1, columns=count, stride=listed.stride, anchors=listed.anchors, scores=rows_of(scores), **places)
    unranked = head._replace(levels=(level,), is_list=False)
    return giving(tail, sorted(unranked.outputs)), unranked
