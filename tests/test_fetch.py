import hashlib
import io
import shutil
import tarfile
import tomllib
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.server import https_server
from toolchain.errors import BuildError
from toolchain.sources import archives
from toolchain.sources.downloads import hub_files
from toolchain.sources.locations import parse_location
from toolchain.sources.lockfile import Lockfile, Pin


@pytest.fixture
def server(colours, tmp_path):
    with https_server(tmp_path / "ca.pem") as server:
        server.files["/net.onnx"] = (colours / "net.onnx").read_bytes()
        colours.variables["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
        colours.edit('"net.onnx"', f'"{server.url}/net.onnx"')
        yield server


def packed(kind, files):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{kind}") as archive:
            for name, data in files.items():
                member = tarfile.TarInfo(name)
                if isinstance(data, str):
                    member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def test_a_download_is_retried_pinned_and_never_repeated(colours, server):
    server.troubles += [503, "cut"]
    assert colours.doit("fetch").text.count("Trying net.onnx again") == 2
    digest = hashlib.sha256(server.files["/net.onnx"]).hexdigest()
    lock = tomllib.loads((colours / "models.lock").read_text())
    assert lock == {"version": 1, "sources": {f"{server.url}/net.onnx": {"files": {"net.onnx": digest}}}}

    shutil.rmtree(colours / "artifacts")
    assert colours.doit("import").steps["fetch:net"]["status"] == "restored"
    assert len(server.requests) == 3


def test_changed_content_is_refused_until_the_pin_is_changed(colours, server):
    colours.doit("fetch")
    shutil.rmtree(colours.store)
    server.files["/net.onnx"] += b"\x12\x00"
    lock = (colours / "models.lock").read_text()
    assert "but models.lock pins" in colours.doit("fetch", ok=False).text
    colours.edit("task =", f'sha256 = "{"A" * 64}"\ntask =')
    assert "Wrong checksum" in colours.doit("fetch", ok=False).text
    assert (colours / "models.lock").read_text() == lock

    digest = hashlib.sha256(server.files["/net.onnx"]).hexdigest()
    colours.edit("A" * 64, digest).doit("fetch")
    assert digest in (colours / "models.lock").read_text()


def test_a_missing_file_and_an_unknown_certificate_fail_at_once(colours, server):
    server.files.clear()
    assert "the server answered 404" in colours.doit("fetch", ok=False).text
    del colours.variables["SSL_CERT_FILE"]
    assert "CERTIFICATE_VERIFY_FAILED" in colours.doit("fetch", ok=False).text
    assert len(server.requests) == 1


def test_members_of_archives_and_a_list_on_a_server(colours, server):
    images = {path.name: path.read_bytes() for path in (colours / "val").iterdir()}
    model = server.files["/net.onnx"]
    server.files["/m.tgz"] = packed("gz", {"./a/net.onnx": model, "b/net.onnx": model, "README": b"hello"})
    server.files["/d.zip"] = packed(
        "zip",
        {f"d/val/{name}": data for name, data in images.items()} | {"d/l.csv": (colours / "labels.csv").read_bytes()},
    )
    server.files |= {f"/c/{name}": data for name, data in images.items()} | {"/c/list.txt": b"00.bmp\r\n01.bmp\r\n"}
    colours.edit("/net.onnx", "/m.tgz").edit('source = "cal"', f'source = "{server.url}/c/list.txt"')
    colours.edit('source = "val"', f'source = "{server.url}/d.zip#d/val"').edit(
        "labels.csv", f"{server.url}/d.zip#d/l.csv"
    )
    assert "holds several models: a/net.onnx, b/net.onnx" in colours.doit("fetch", ok=False).text
    text = colours.edit("m.tgz", "m.tgz#a/net.onnx").doit("reference", "samples").text
    assert " 2 samples" in text and "12 labels" in text
    assert server.requests.count("/d.zip") == server.requests.count("/m.tgz") == 1


def test_a_file_in_a_wheel(project):
    wanted = "pypi://scikit-image==0.25.2/skimage/data/cofee.png"
    assert "Did you mean 'skimage/data/coffee.png'?" in project.edgekiln("inspect", wanted, ok=False)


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
