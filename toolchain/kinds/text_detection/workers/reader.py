from toolchain.kinds.detection.workers.outlines import Outlines
from toolchain.kinds.detection.workers.reader import BoxReader


class LineReader(BoxReader):
    GEOMETRY = Outlines
