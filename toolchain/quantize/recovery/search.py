"""Tries remedies from the cheapest to the dearest, keeps those that help, and stops once the result is good."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from onnx import NodeProto

from toolchain.contract import Contract
from toolchain.data.feed import Feed
from toolchain.engine.worker import announce
from toolchain.graphs.cost import float_mac_share
from toolchain.graphs.index import Index, reads
from toolchain.quantize.calibration import Calibration
from toolchain.quantize.coverage import WEIGHTED
from toolchain.quantize.recovery import equalisation, joins, sensitivity
from toolchain.quantize.recovery.answers import decoding
from toolchain.quantize.recovery.bias import with_corrected_biases
from toolchain.quantize.recovery.candidate import Candidate
from toolchain.quantize.recovery.examiner import Examiner
from toolchain.quantize.recovery.losses import is_better
from toolchain.quantize.recovery.ranges import least_error_ranges
from toolchain.quantize.recovery.statistics import Statistics, gather

# The share of the loss that a remedy must remove. One that costs speed, or changes the outputs, must earn it.
FREE, COSTLY, SWEEPING = 0.01, 0.04, 0.25
WORST_LAYERS = 10


class Search:
    def __init__(
        self,
        plain: Candidate,
        calibration: Calibration,
        feed: Feed,
        contract: Contract,
        examiner: Examiner,
        budget: float,
    ) -> None:
        self.best, self.loss = plain, examiner.loss(plain)
        self._plain_loss, self._tried = self.loss, list[dict[str, Any]]()
        self._calibration, self._feed, self._contract = calibration, feed, contract
        self._examiner, self._budget = examiner, budget
        self._clips = False  # whether ranges are error-minimising
        self._worst: dict[str, float] = {}

    @property
    def done(self) -> bool:
        return self.loss <= self._examiner.good

    def run(self) -> None:
        remedies = (
            self._separate_outputs,
            self._minimise_error,
            self._spare_decoding,
            self._equalise_through_relu,
            self._equalise_through_gates,
            self._correct_biases,
            self._leave_in_float,
        )
        for remedy in remedies:
            if not self.done:
                remedy()

    def account(self) -> dict[str, Any]:
        """What was tried, and what is still wrong."""
        still_int8 = [layer for layer in self._worst if layer not in self.best.recipe.float_nodes]
        return {
            "plain_loss": self._plain_loss,
            "loss": self.loss,
            "good_loss": self._examiner.good,
            "float_budget": self._budget,
            "remedies": self._tried,
            "worst_layers": still_int8[:5],
            "collapsed_channels": [] if self.done else self._examiner.collapsed_channels(self.best),
        }

    @cached_property
    def _statistics(self) -> dict[str, Statistics]:
        return gather(self.best.floats, self._calibration.ranges("minmax"), self._feed)

    def _attempt(self, remedy: str, candidate: Candidate, needed_gain: float) -> bool:
        announce(f"trying {remedy}")
        loss = self._examiner.loss(candidate)
        kept = is_better(loss, self.loss, needed_gain)
        self._tried.append({"remedy": remedy, "loss": loss, "gain": round(self.loss - loss, 4), "kept": kept})
        print(self._tried[-1])
        if kept:
            self.best, self.loss = candidate, loss
        return kept

    def _separate_outputs(self) -> None:
        if nodes := joins.mixed_joins(self.best.floats, self.best.recipe.ranges):
            self._spare(nodes, "joining outputs in float", "splitting outputs")

    def _spare_decoding(self) -> None:
        if nodes := decoding(self.best.floats.graph):
            self._spare(nodes, "decoding in float", "decoding on the host")

    def _spare(self, nodes: list[NodeProto], in_float: str, on_host: str) -> None:
        """Keeps the last nodes from being rounded, in whichever way is open."""
        if self._budget:
            self._attempt(in_float, self.best.leaving_in_float(*(node.name for node in nodes)), COSTLY)
        elif {each.name for each in self.best.floats.graph.input}.isdisjoint(name for n in nodes for name in reads(n)):
            self._attempt(on_host, joins.split_before(self.best, nodes), COSTLY)

    def _minimise_error(self) -> None:
        ranges = {**self.best.recipe.ranges, **least_error_ranges(self.best.floats, self._statistics)}
        self._clips = self._attempt("error-minimising ranges", self.best.with_recipe(ranges=ranges), FREE)
        if self._clips and not self.done and not any(each["kept"] for each in self._tried[:-1]):
            self._separate_outputs()  # its gain may have been hidden behind the larger fault

    def _equalise_through_relu(self) -> None:
        if sites := [site for site in self._sites() if not site.gated]:
            self._equalise(f"equalising {len(sites)} layers", sites, FREE)

    def _equalise_through_gates(self) -> None:
        gated = [site for site in self._sites() if site.gated]
        for layer in list(self._worst_layers()) if gated else ():
            for site in [site for site in gated if layer in (site.writer, *site.readers)]:
                gated.remove(site)
                if not self.done:
                    self._equalise(f"equalising {site.writer}", [site], COSTLY)

    def _correct_biases(self) -> None:
        self._attempt("correcting biases", with_corrected_biases(self.best, self._statistics), FREE)

    def _leave_in_float(self) -> None:
        worst = self._worst_layers()  # measured even without a budget, for the diagnosis
        if not self._budget:
            return
        nodes = self.best.floats.graph.node
        for op in ("Add", "Mul"):  # a transformer's residual stream has outliers that no range suits
            if not self.done and (alike := [node.name for node in nodes if node.op_type == op]):
                self._attempt(f"every {op} in float", self.best.leaving_in_float(*alike), SWEEPING)
        for layer in worst:
            # The tensor between two layers is rounded unless both are in float.
            for group in dict.fromkeys([(layer,), (layer, *self._next_layers(layer))]):
                candidate = self.best.leaving_in_float(*group)
                if self.done or candidate.recipe == self.best.recipe:
                    continue
                if float_mac_share(candidate.quantized()) <= self._budget:
                    self._attempt(f"{' and '.join(group)} in float", candidate, COSTLY)

    def _sites(self) -> list[equalisation.Site]:
        known = self._statistics.keys()
        return [site for site in equalisation.sites(self.best.floats) if known >= set(site.tensors)]

    def _equalise(self, remedy: str, sites: Sequence[equalisation.Site], needed_gain: float) -> None:
        floats = equalisation.equalised(self.best.floats, sites, self._statistics)
        rescaled = {name for site in sites for name in site.tensors}
        unchanged = self.best.recipe.ranges.keys() - rescaled
        ranges = Calibration(floats, self._feed, self._contract, skip=unchanged).ranges("minmax")
        statistics = gather(floats, ranges, self._feed)
        ranges = {
            **self.best.recipe.ranges,
            **ranges,
            **(least_error_ranges(floats, statistics) if self._clips else {}),
        }
        if self._attempt(remedy, replace(self.best, floats=floats).with_recipe(ranges=ranges), needed_gain):
            self._statistics.update(statistics)

    def _worst_layers(self) -> dict[str, float]:
        """Measured widely once. After that, only those that were worst are measured again."""
        layers = list(self._worst)[: 2 * WORST_LAYERS] or sensitivity.suspects(self.best, self._statistics)
        self._worst = sensitivity.measure(self.best, layers, self._examiner)
        print(self._worst)
        return dict(list(self._worst.items())[:WORST_LAYERS])

    def _next_layers(self, layer: str) -> list[str]:
        index = Index(self.best.floats.graph)
        waiting = [node for node in self.best.floats.graph.node if node.name == layer]
        found: dict[str, None] = {}
        for node in waiting:
            for reader in index.consumers[node.output[0]]:
                if reader.op_type in WEIGHTED:
                    found[reader.name] = None
                elif reader not in waiting and reader.op_type not in ("Add", "Concat"):
                    waiting.append(reader)
        return list(found)
