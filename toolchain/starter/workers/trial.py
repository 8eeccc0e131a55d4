"""Finds how a model is fed and read, one setting at a time. It never sees the validation set."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from toolchain.config.presets import PRESETS, SCALES
from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.records.source import Preprocessing
from toolchain.starter.requests import NO_LABELS, Entrant, Finding, Findings, Try
from toolchain.starter.workers.setups import Setup, Setups

RESAMPLES, SURE = 200, 0.975  # one candidate must be ahead in this share of them
FAR_AHEAD = 4  # times the other's score, which needs no resampling on a dozen images


def try_settings(out: Path, request: Try) -> None:
    trial = Trial(Setups(request))
    start, problem = trial.start()
    trial.findings(start, problem).save(out)


class Trial:
    def __init__(self, tried: Setups) -> None:
        self._setups = tried
        assert tried.model.image
        self._is_colour = tried.model.image.shape[1] == 3

    def start(self) -> tuple[Setup, str | None]:
        """The best setup of the first task that the labels bear out. Else the first task's without them, and why."""
        entrants, problems = list(self._setups.entrants.values()), []
        for entrant in (each for each in entrants if each.labellings):
            usual = Setup(entrant.reading.task, next(iter(entrant.presets)), entrant.labellings[0])
            for color in ("", *list(self._candidates("color", usual))[1:]):  # the wrong one may blind a model
                measure = self._setups.measure(setup := self._best_of(entrant, entrant.labellings, color))
                if not (problem := str(measure) if isinstance(measure, BuildError) else measure.doubt):
                    return setup, None
                problems.append(problem)
        refusals = []
        for entrant in entrants:
            if isinstance(measure := self._setups.measure(setup := self._best_of(entrant, [NO_LABELS])), Measure):
                return setup, next(iter(problems), None)
            refusals.append(measure)
        raise refusals[0]

    def findings(self, setup: Setup, labels_problem: str | None) -> Findings:
        tried, settled = self._setups, {}
        for key in ("decoder", "scale", "color", "labels", "resize"):
            if candidates := list(self._candidates(key, setup)):
                settled[key] = self._contest(key, candidates, setup)
                setup = setup._replace(**{key: settled[key].chosen}) if settled[key].basis != "model" else setup
        preset = None if tried.known.resize else tried.entrants[setup.task].presets[setup.decoder]
        usual, chosen = tried.usual(setup).to_json(), tried.preprocessing(setup).to_json()
        defaults = {"color": "rgb", "resize": "stretch"}
        changes = {key: value for key, value in chosen.items() if value != (defaults | usual).get(key)}
        if changes.keys() & {"scale", "mean", "std"}:
            changes |= {key: chosen[key] for key in ("scale", "mean", "std")}
        measure = tried.measure(setup)
        assert isinstance(measure, Measure)
        found = setup.task, preset, Preprocessing.from_json(changes), settled, next(iter(measure.scores))
        return Findings(*found, len(tried.rows), round(measure.headline, 4), tried.doubt(setup), labels_problem)

    def _best_of(self, entrant: Entrant, labellings: Sequence[str], color: str = "") -> Setup:
        """A wrong scale, decoder or numbering hides what the others do, so these are first tried together."""
        first = Setup(entrant.reading.task, next(iter(entrant.presets)), labellings[0], color=color)
        scales = [""] if self._setups.known.normalises else list(self._candidates("scale", first))
        combinations = product(scales, entrant.presets, labellings)
        setups = (first._replace(scale=scale, decoder=name, labels=labels) for scale, name, labels in combinations)
        return max(setups, key=lambda each: -np.inf if (score := self._score(each)) is None else score)

    def _candidates(self, key: str, setup: Setup) -> Iterator[str]:
        """The usual one first. One that the model states is alone."""
        entrant, known, usual = self._setups.entrants[setup.task], self._setups.known, self._setups.usual(setup)
        if key == "decoder":
            yield from filter(None, entrant.presets)
        elif key == "labels":
            yield from entrant.labellings if setup.labels != NO_LABELS else ()
        elif key == "scale" and known.normalises:
            yield "its own"
        elif key == "scale":
            fitting = (name for name in SCALES if self._is_colour or isinstance(PRESETS[name].mean, float))
            yield from sorted(fitting, key=lambda name: _scaling(PRESETS[name]) != _scaling(usual))
        elif key == "color" and self._is_colour:
            yield from list(dict.fromkeys([usual.color or "rgb", "rgb", "bgr"]))[: 1 if known.resize else 2]
        elif key == "resize":
            others = ["stretch", "letterbox" if entrant.reading.needs_image else "crop"]
            is_open = not known.resize and setup.labels != NO_LABELS
            yield from dict.fromkeys([usual.resize or "stretch", *(others if is_open else ())])

    def _contest(self, key: str, candidates: list[str], setup: Setup) -> Finding:
        """The usual one stays, unless another is clearly better."""
        known = self._setups.known
        if {"scale": known.normalises, "color": known.resize, "resize": known.resize}.get(key):
            return Finding(candidates[0], "model", {})
        announce(f"trying each {key}")
        setups = {name: setup._replace(**{key: name}) for name in candidates}
        scores = {name: self._score(each) for name, each in setups.items()}
        readable = [name for name in candidates if scores[name] is not None]
        ranked = sorted(readable, key=lambda name: -(scores[name] or 0))
        chosen = ranked[0] if self._is_ahead(setups[ranked[0]], setups[readable[0]]) else readable[0]
        rivals = [name for name in ranked if name != chosen]
        is_decided = self._is_ahead(setups[chosen], setups[rivals[0]]) if rivals else key != "resize"
        # A scale must be shown. For the rest, what the makers of such models do is reason enough.
        is_usual = (
            key != "scale"
            and chosen == candidates[0]
            and (setup.decoder or known.normalises or key in ("labels", "resize"))
        )
        ordered = {name: scores[name] for name in dict.fromkeys([*ranked, *candidates])}
        return Finding(chosen, "evidence" if is_decided else "makers" if is_usual else "guess", ordered)

    def _score(self, setup: Setup) -> float | None:
        measure = self._setups.measure(setup)
        return round(float(np.nan_to_num(measure.headline)), 4) if isinstance(measure, Measure) else None

    def _is_ahead(self, setup: Setup, other: Setup) -> bool:
        """By a paired bootstrap."""
        ours, theirs, count = self._setups.measure(setup), self._setups.measure(other), len(self._setups.rows)
        assert isinstance(ours, Measure) and isinstance(theirs, Measure)
        if ours.headline <= theirs.headline:
            return False
        if setup.labels != NO_LABELS and not ours.doubt and ours.headline > FAR_AHEAD * theirs.headline:
            return True
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
        return bool(np.mean([ours.weighted(times) > theirs.weighted(times) for times in draws]) >= SURE)


def _scaling(settings: Preprocessing) -> tuple[object, ...]:
    return settings.scale, settings.mean, settings.std
