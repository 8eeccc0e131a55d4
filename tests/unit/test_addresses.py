"""Addresses lose their secrets where they are parsed, and private names leave text that is published."""

import re
import socket
from urllib.parse import quote

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from toolchain.addresses import without_secrets_in
from toolchain.engine.remote.cluster.connection import Connection
from toolchain.engine.remote.cluster.settings import TRUST, VARIABLE, require_trust, scheduler_address
from toolchain.engine.remote.filesystem import Remote
from toolchain.errors import BuildError, summarise
from toolchain.release.redaction import redact, redact_sentences
from toolchain.sources.locations import parse_location
from toolchain.sources.lockfile import FILE, Lockfile, Pin

SECRETS = st.text("ab1 :/?#@%&=[]!", max_size=6).map(lambda middle: f"zq{middle}zq")


@given(password=SECRETS, token=SECRETS, escaped=st.booleans())
def test_no_password_or_token_outlives_parsing(tmp_path_factory, password, token, escaped):
    password = quote(password, safe="") if escaped else password
    assume(not re.search("@.*[/?#]", password))  # which makes it a valid address of another host
    url = f"https://me:{password}@example.org:8443/a@b/m.onnx?token={quote(token, safe='')}"
    try:
        location = parse_location(url, tmp_path_factory.getbasetemp())
    except BuildError as error:
        assert not escaped and "zq" not in str(error)
    else:
        assert "zq" not in f"{location} {location.identity} {location.title}"
        assert location.url == url and location.address == "https://example.org:8443/a@b/m.onnx"
    assert "zq" not in Remote(url).title


def test_errors_of_other_libraries_lose_secrets_and_our_own_words_stay():
    assert summarise(OSError("No 'https://me:pw@host/a?sig=1'.")) == "OSError: No 'https://host/a'."
    assert str(BuildError("keras://Net?weights=https://me:pw@host/w.h5")) == "keras://Net?weights=https://host/w.h5"
    for text in ("ssh://[user@]host[:port]", "hf://owner/name@main/a.onnx", "keras://Net?alpha=0.5"):
        assert without_secrets_in(text) == text


def test_the_lock_tells_queries_and_users_apart_and_holds_neither(tmp_path):
    def identity(url):
        return parse_location(url, tmp_path).identity

    urls = ["https://h/m", "https://h/m?id=zq1", "https://h/m?id=zq2", "https://zq3:pw@h/m", "https://zq4:pw@h/m"]
    assert len(set(map(identity, urls))) == len(urls)
    assert identity("https://me:old@h/m") == identity("https://me:new@h/m")

    pin = Pin({"m": "0" * 64})
    earlier = "".join(f'[sources."{url}"]\nfiles.m = "{"0" * 64}"\n' for url in urls)
    (tmp_path / FILE).write_text(earlier)
    assert Lockfile(tmp_path).read() == dict.fromkeys(map(identity, urls), pin)
    Lockfile(tmp_path).record(identity(urls[1]), pin)
    assert "zq" not in (tmp_path / FILE).read_text()
    assert Lockfile(tmp_path).read() == dict.fromkeys(map(identity, urls), pin)


@pytest.mark.parametrize(
    "address", ["tcp://192.0.2.1:8786", "me:zq@rack.invalid:8786", "ws://[2001:db8::1]:80", "tcp://127.0.0.1.invalid:1"]
)
def test_an_open_cluster_beyond_the_loopback_needs_the_users_word(monkeypatch, address):
    def forbidden(*_, **__):
        pytest.fail("A connection was tried.")

    monkeypatch.setattr("distributed.Client", forbidden)
    monkeypatch.setattr(socket, "getaddrinfo", forbidden)
    monkeypatch.setenv(VARIABLE, address)
    with pytest.raises(BuildError, match=TRUST) as refusal:
        Connection(scheduler_address())
    assert "zq" not in str(refusal.value)
    monkeypatch.setenv(TRUST, "1")
    assert require_trust(scheduler_address()) is None


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:1", "tcp://LocalHost:1", "tcp://[::1]:1", "tls://rack.invalid:1"])
def test_the_loopback_and_tls_need_no_word(address):
    assert require_trust(address) is None


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("No file for a.jpg, sub/b.PNG, my cat.tif and 1,204 more. So", "No file for 1,207 files. So"),
        ("See /home/me/x.txt, then https://intranet/x.", "See [private], then [private]."),
        ("On clinic/7, in clinic: clinical", "On [private], in [private]: clinical"),
        ("/model.22/Conv and labels.txt have 3.5", "/model.22/Conv and labels.txt have 3.5"),
    ],
)
def test_redaction(text, public):
    assert redact(text, {"clinic", "my cat.tif"}) == public
    assert redact_sentences({"files": ["a.npz"], "note": [text]}, {"clinic", "my cat.tif"}) == {
        "files": ["a.npz"],
        "note": [public],
    }
