"""Plans that ask for nodes which the graph does not hold."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache

import pytest

from kit.project import Silent
from kit.toys import Say
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Graph, TaskId, lineage
from toolchain.engine.paths import store_folder
from toolchain.engine.scheduling.repair import building
from toolchain.engine.scheduling.staleness import Staleness
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.local import Store


class Unwatched:
    def say(self, text):
        pass

    def activity(self, task):
        return nullcontext(Silent())

    def finished(self, record):
        pass


@pytest.fixture
def artifacts(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEKILN_CACHE", str(tmp_path / "store"))
    return tmp_path / "artifacts"


def first_good(first, *others):
    """The task `say` publishes the first of these words that is good. Only the first is in the graph."""
    graph = Graph()
    draft = graph.node(TaskId("say"), folder="said")(lambda: Say(word=first).step(HOST))

    @cache
    def other(word):
        return Graph(scope=("try", word)).node(TaskId("say"))(lambda: Say(word=word).step(HOST))

    def plan():
        for word in (first, *others):
            node = draft if word == first else other(word)
            result = yield node
            if result["dist/word.txt"].read_text().startswith("good"):
                return node
        return draft

    graph.supersede(draft, plan)
    return graph


def run(graph, artifacts):
    with building(graph, artifacts, Unwatched(), 60) as build:
        build.settle_fresh(lineage(graph))
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(build.make, list(graph) * 3))
        build.withdraw_outdated()
    return [(step.task, step.status) for step in build.steps]


def said(artifacts):
    assert (artifacts / "logs/say.log").read_text().endswith(f"I said {(artifacts / 'said/word.txt').read_text()}\n")
    return (artifacts / "said/word.txt").read_text()


def forecast(graph, artifacts):
    return Staleness(Store(store_folder()), ArtifactsFolder(artifacts), graph).forecast(graph.nodes["say"])


def test_a_task_that_keeps_its_draft_looks_like_any_other(artifacts):
    assert run(first_good("good", "unused"), artifacts) == [("say", "built")]
    assert run(first_good("good", "unused"), artifacts) == [("say", "fresh")]
    assert said(artifacts) == "good"


def test_only_what_is_asked_for_is_built_and_only_the_chosen_is_published(artifacts):
    words = ("bad", "worse", "good", "unused")
    assert forecast(first_good(*words), artifacts).action == "wait"
    built = [("say", "built"), ("try:worse:say", "built"), ("try:good:say", "built"), ("say", "restored")]
    assert run(first_good(*words), artifacts) == built
    assert said(artifacts) == "good"

    log = (artifacts / "logs/say.log").read_text()
    assert forecast(first_good(*words), artifacts).action == "fresh"
    for _ in range(2):  # the second would show a receipt that the first had dropped
        assert {status for _, status in run(first_good(*words), artifacts)} == {"fresh"}
    assert (artifacts / "logs/say.log").read_text() == log

    # The log follows the result, though no step runs.
    assert run(first_good("bad"), artifacts) == [("say", "restored")]
    assert said(artifacts) == "bad"
    assert ArtifactsFolder(artifacts).receipts.tasks() == ["say"]
    (artifacts / "logs/say.log").unlink()
    assert run(first_good("bad"), artifacts) == [("say", "fresh")]
    assert said(artifacts) == "bad"


@pytest.mark.parametrize(
    ("words", "steps"),
    [
        (["nothing"], [("say", "failed")]),
        (["bad", "nothing"], [("say", "built"), ("try:nothing:say", "failed"), ("say", "failed")]),
    ],
)
def test_a_task_fails_for_the_reason_of_what_it_asked_for_and_remembers_it(artifacts, words, steps):
    assert run(first_good(*words), artifacts) == steps
    assert "I have nothing to say" in json.loads((artifacts / "last-run.json").read_text())["steps"][-1]["reason"]
    assert not (artifacts / "said").exists()

    with building(graph := first_good(*words), artifacts, Unwatched(), 60) as build:
        assert "I have nothing to say" in build.failure_of(graph.nodes["say"])
    with building(graph := first_good("good"), artifacts, Unwatched(), 60) as build:
        assert build.failure_of(graph.nodes["say"]) is None


def test_a_file_is_withdrawn_once_a_step_that_chose_it_has_changed(artifacts):
    run(first_good("bad", "good"), artifacts)
    with building(first_good("bad", "good"), artifacts, Unwatched(), 60) as build:
        assert build.withdraw_outdated() == []
    with building(first_good("bad", "good too"), artifacts, Unwatched(), 60) as build:
        assert build.withdraw_outdated() == ["said/word.txt"]


def test_samples_cannot_reach_a_node_whose_results_would_not_be_private(artifacts):
    graph = Graph()
    samples = graph.aside().node(TaskId("samples"), private=True)(lambda: Say(word="secret").step(HOST))

    @graph.node(TaskId("say"))
    def leaking():
        return (yield samples)

    assert run(graph, artifacts) == [("say", "failed")]
    assert "stands on samples" in forecast(graph, artifacts).reason
