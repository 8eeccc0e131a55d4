"""The quantizer's search in this process, on a small graph whose outputs have no known meaning."""

from dataclasses import replace

import numpy as np
import onnx

from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.onnx_graph.files import outputs_of
from toolchain.onnx_graph.index import shape_of, with_shapes
from toolchain.quantize.effort import EFFORTS
from toolchain.quantize.requests import Searching, SearchOptions
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.observer import Observer
from toolchain.quantize.workers.proxy_loss import ProxyLoss
from toolchain.quantize.workers.samples import split_samples
from toolchain.quantize.workers.search import Limits, Search
from toolchain.quantize.workers.statistics import gather
from toolchain.quantize.workers.work import Work
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract, Input
from toolchain.records.cost import WORK
from toolchain.records.files import ModelFiles
from toolchain.records.scheme import PORTABLE

SAMPLES = 24


def search_on(folder, model, *, cost_model=None, float_budget=1.0, host_first=False, scheme=PORTABLE, **effort):
    model = with_shapes(model)
    (given,) = model.graph.input
    contract = Contract([Input(given.name, shape_of(given), "float32", False, None)], outputs_of(model.graph))
    contract.save(folder)
    onnx.save(model, folder / "model.onnx")
    values = np.random.default_rng(0).uniform(-1, 1, (SAMPLES, *shape_of(given))).astype(np.float32)
    write_tensors(folder / "samples.bin", [given.name], SAMPLES, ({given.name: each} for each in values))
    request = Searching(
        model=ModelFiles({name: folder / name for name in ("model.onnx", "contract.json")}),
        samples=folder / "samples.bin",
        search=SearchOptions(
            effort="normal",
            seed=0,
            reading=reading_of("generic").for_recovery(),
            loss=Symbol(installed_kinds()["generic"].loss),
            metric=None,
            pricing=WORK,
            host_first=host_first,
        ),
        code={},
        labels=None,
    )
    samples = split_samples(request.samples, contract, seed=0)
    tensors = [given.name, *(name for node in model.graph.node for name in node.output)]
    statistics = gather(model, tensors, Feed(request.samples, contract), SAMPLES, histograms=())
    ranges = {name: each.extremes for name, each in statistics.items()}
    return Search(
        Candidate(model, Encodings.plain(model.graph, ranges, scheme=scheme)),
        choosing=ProxyLoss(samples.choosing(8), request, range(8)),
        apart=ProxyLoss(samples.apart, request, range(len(samples.apart))),
        observer=Observer(samples.fitting, {}),
        cost_model=cost_model or Work(),
        limits=Limits(float_budget=float_budget, host_first=host_first),
        effort=replace(EFFORTS["normal"], kl_tensors=0, **effort),
    )
