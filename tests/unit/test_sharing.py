"""What travels between machines: entries of the shared cache, and a cluster's parcels."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolchain.engine.remote.cluster.channel import parcels
from toolchain.engine.remote.entries import Entry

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
