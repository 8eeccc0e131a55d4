"""What travels between machines: entries of the shared cache, and a cluster's parcels."""

from dataclasses import replace
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolchain.engine.environments import HOST
from toolchain.engine.execution.runner import Runner
from toolchain.engine.graph import Result, Step
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import Keys
from toolchain.engine.remote.cluster.agent import Agent
from toolchain.engine.remote.cluster.channel import parcels
from toolchain.engine.remote.cluster.messages import Finished, Job, Wanted
from toolchain.engine.remote.entries import Entry
from toolchain.engine.store.local import Store

ENTRY = Entry("k" * 64, {"dist/a.bin": "a" * 64}, "a summary", ["a warning"], 1.0)


@given(st.integers(0, len(ENTRY.encode()) - 1), st.integers(1, 255))
def test_an_entry_with_any_byte_changed_or_cut_off_is_refused(at, change):
    data = ENTRY.encode()
    assert Entry.decode(data, ENTRY.key) == ENTRY
    assert Entry.decode(data[:at], ENTRY.key) is None
    assert Entry.decode(data[:at] + bytes([data[at] ^ change]) + data[at + 1 :], ENTRY.key) is None


@pytest.mark.parametrize("files", [{}, [], {"dist/../a": "a" * 64}, {"/a": "a" * 64}, {"a": "../a"}, {"a": 1}])
def test_an_entry_with_unsound_names_is_refused(files):
    assert Entry.decode(replace(ENTRY, files=files).encode(), ENTRY.key) is None
    assert Entry.decode(ENTRY.encode(), "another key") is None


@given(st.lists(st.binary(max_size=50)), st.integers(1, 20))
def test_parcels_hold_every_byte_once_and_in_order(tmp_path_factory, contents, room):
    folder = tmp_path_factory.mktemp("files")
    sent = {str(number): content for number, content in enumerate(contents)}
    for name, content in sent.items():
        (folder / name).write_bytes(content)
    arrived = {}
    for parcel in parcels({name: folder / name for name in sent}, room):
        assert parcel.pieces
        assert sum(len(piece) for _, piece in parcel.pieces) <= room
        for name, piece in parcel.pieces:
            arrived[name] = arrived.get(name, b"") + piece
    assert arrived == sent


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_worker_keeps_no_result_of_code_that_changed_after_it_accepted_the_job(tmp_path, monkeypatch, is_edited):
    monkeypatch.setenv("EDGEKILN_CACHE", str(tmp_path / "store"))
    code = tmp_path / "queued_work.py"
    code.write_text("VALUE = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    store = Store(tmp_path / "store")
    hashes = FileHashes(tmp_path / "hashes.json")
    step = Step(worker="queued_work:work", request="queued_work:Work", environment=HOST)
    job = Job.from_step(step, Keys(hashes).key_parts(step), timeout=10)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/made.txt").write_text("made")
    made = Result(store.take(tmp_path / "out", hashes))
    monkeypatch.setattr(Runner, "run", Mock(return_value=made))
    channel = Mock(expect=Mock(return_value=Wanted([])))

    agent = Agent(tmp_path / "worker", resources=[])
    assert agent.refusal(job) is None
    if is_edited:
        code.write_text("VALUE = 22\n")
    agent.run(job, "ticket", channel)

    (ending,) = channel.put.call_args.args
    if is_edited:
        assert "code in queued_work.py changed" in ending.error
        assert store.get(job.key_parts.key, hashes) is None
    else:
        assert isinstance(ending, Finished)
        assert store.get(job.key_parts.key, hashes) == made
