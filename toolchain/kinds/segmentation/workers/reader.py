from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.segmentation.workers.masks import score_maps
from toolchain.kinds.workers.reader import ClassReader


class MapReader(ClassReader):
    def class_scores(self, outputs: Tensors) -> Array:
        return score_maps(self.decode(outputs), self.picture)
