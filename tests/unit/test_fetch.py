import hashlib
import itertools
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.archives import packed
from toolchain.errors import BuildError
from toolchain.sources import archives
from toolchain.sources.hub import hub_files
from toolchain.sources.locations import parse_location
from toolchain.sources.lockfile import Lockfile, Pin


def test_which_files_of_a_hub_repository_are_fetched(tmp_path):
    offered = ["README.md", "config.json", "model.safetensors", "pytorch_model.bin", "onnx/m.onnx", "onnx/m.onnx_data"]
    assert hub_files(parse_location("hf://a/b@v1", tmp_path), offered) == ["model.safetensors", "config.json"]
    assert hub_files(parse_location("hf://a/b@v1/onnx/m.onnx", tmp_path), offered) == ["onnx/m.onnx"]
    with pytest.raises(BuildError, match=r"it has onnx/m\.onnx"):
        hub_files(parse_location("hf://a/b", tmp_path), offered[-2:])


@pytest.mark.parametrize("text", ["ftp://host/x", "hf://only-owner", "pypi://name/file", "pypi://--index==1/x"])
def test_malformed_addresses(text, tmp_path):
    with pytest.raises(BuildError, match="is not an address"):
        parse_location(text, tmp_path)


NAMES = st.text(st.characters(codec="utf-8", exclude_characters="/"), min_size=1).filter(lambda name: name != "..")


@given(
    st.dictionaries(
        st.text(), st.builds(Pin, st.dictionaries(NAMES, st.just("a" * 64), min_size=1), st.none() | NAMES), max_size=3
    )
)
def test_the_lock_reads_back_what_was_recorded(tmp_path_factory, pins):
    lock = Lockfile(tmp_path_factory.mktemp("lock"))
    for address, pin in pins.items():
        lock.record(address, pin)
    assert lock.read() == pins


def test_a_lock_is_rewritten_only_where_it_changes(tmp_path):
    first = f'# Ours.\nversion = 1\n\n[sources."a://x"]\nrevision = "r"  # reviewed\nfiles."x.bin" = "{"a" * 64}"\n\n'
    last = f"[sources.c.files]\n'y' = '{'c' * 64}'\n"
    (tmp_path / "models.lock").write_text(first + last)
    Lockfile(tmp_path).record("b", Pin({"z.bin": "b" * 64}))
    added = f'[sources.b]\nfiles."z.bin" = "{"b" * 64}"\n\n'
    assert (tmp_path / "models.lock").read_text() == first + added + last


def test_a_lock_does_not_depend_on_the_order_of_downloads(tmp_path_factory):
    texts = set()
    for order in itertools.permutations("abc"):
        root = tmp_path_factory.mktemp("lock")
        for address in order:
            Lockfile(root).record(address, Pin({"x.bin": address * 64}))
        texts.add((root / "models.lock").read_text())
    assert len(texts) == 1


@pytest.mark.parametrize(("text", "message"), [("version = 2", "Upgrade edgekiln"), ("<<<<<<< HEAD", "Restore it")])
def test_a_lock_that_cannot_be_read_is_left_alone(tmp_path, text, message):
    (tmp_path / "models.lock").write_text(text)
    with pytest.raises(BuildError, match=message):
        Lockfile(tmp_path).record("x", Pin({}))
    assert (tmp_path / "models.lock").read_text() == text


@pytest.mark.parametrize("kind", ["zip", "", "gz", "bz2", "xz"])
def test_archives_unpack_without_litter(kind, tmp_path):
    (tmp_path / "a").write_bytes(packed(kind, {"x\\é 1.jpg": b"1", "__MACOSX/x/._é 1.jpg": b"2", "x/Thumbs.db": b"3"}))
    assert archives.is_archive(tmp_path / "a")
    archives.unpack(tmp_path / "a", "a", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").rglob("*")] == ["x", "é 1.jpg"]


@pytest.mark.parametrize("kind", ["zip", "gz"])
@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "..\\escaped", "{root}/escaped", "C:\\escaped"])
def test_archives_cannot_write_outside_their_folder(kind, name, tmp_path):
    (tmp_path / "a").write_bytes(packed(kind, {name.format(root=tmp_path): b"x"}))
    with pytest.raises(BuildError, match="points outside"):
        archives.unpack(tmp_path / "a", "a", tmp_path / "out")
    assert not (tmp_path / "escaped").exists()


def test_links_in_archives_never_become_links(tmp_path):
    (tmp_path / "a").write_bytes(packed("gz", {"file": b"x", "alias": "file", "door": "..", "door/escaped": b"x"}))
    with pytest.raises(BuildError, match="a link to elsewhere"):
        archives.unpack(tmp_path / "a", "a", tmp_path / "out")
    assert (tmp_path / "out/alias").read_bytes() == b"x" and not (tmp_path / "out/alias").is_symlink()
    assert not (tmp_path / "escaped").exists()


def test_an_archive_past_the_limit_is_refused_before_it_is_written(tmp_path):
    header = tarfile.TarInfo("huge")
    header.size = 5 * 10**9
    (tmp_path / "a").write_bytes(header.tobuf() + bytes(1024))
    with pytest.raises(BuildError, match="its limit"):
        archives.unpack(tmp_path / "a", "a", tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("kind", ["zip", "gz", "bz2", "xz"])
def test_a_cut_archive_is_refused(kind, tmp_path):
    data = packed(kind, {str(number): hashlib.shake_128(bytes(number)).digest(5000) for number in range(9)})
    (tmp_path / "a").write_bytes(data[: len(data) // 2])
    with pytest.raises(BuildError, match="a cannot be unpacked"):
        archives.unpack(tmp_path / "a", "a", tmp_path / "out")


def test_a_zip_with_unflagged_utf8_names(tmp_path):
    (tmp_path / "a").write_bytes(packed("zip", {"d/cafXX.jpg": b"1"}).replace(b"cafXX", "café".encode()))
    archives.unpack(tmp_path / "a", "a", tmp_path / "out", "./d/café.jpg")
    assert (tmp_path / "out/café.jpg").read_bytes() == b"1"


@pytest.mark.parametrize("files", [{"x": b"1", "x/y": b"2"}, {"x/y": b"1", "x": b"2"}, {"x" * 300: b"1"}])
def test_members_that_cannot_be_files_are_refused(files, tmp_path):
    (tmp_path / "a").write_bytes(packed("zip", files))
    with pytest.raises(BuildError, match="a cannot be unpacked"):
        archives.unpack(tmp_path / "a", "a", tmp_path / "out")
