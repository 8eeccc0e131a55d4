"""The table of devices, their addresses, and the agent's script."""

import ast
import json
import os
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.sshd import table
from toolchain.board.script import join
from toolchain.config.devices import DeviceSettings, parse_address
from toolchain.devices.nodes import Device
from toolchain.devices.workers.links.base import quote_path
from toolchain.errors import BuildError
from toolchain.project_graph import ProjectGraph
from toolchain.targets.base import installed_targets


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [
        ({"address": "pi@board"}, "write `local`, `ssh://"),
        ({"address": "ssh://-oProxyCommand=x"}, "write `local`"),
        ({"address": "ssh://pi:hunter2@board"}, "write `local`"),
        ({"address": "ssh://board:99999"}, "write `local`"),
        ({"address": "rpc://board"}, "write `local`"),
        ({"address": "local", "identity": "id"}, "`identity` has no meaning"),
        ({"address": "local", "folder": "a\nb"}, "line break"),
        ({"address": "local", "runs": "onnx-int9"}, "Did you mean 'onnx-int8'"),
        ({"address": "local", "runs": "edgtpu"}, "matches nothing"),
        ({"address": "local", "pyhton": "x"}, "Did you mean 'python'"),
    ],
)
def test_a_mistake_in_the_table_is_named(project, keys, phrase):
    project.with_colours().append(table("board", **{"runs": "onnx", **keys}))
    with pytest.raises(BuildError, match=r"devices\.board") as caught:
        ProjectGraph.load(project.root)
    assert phrase in str(caught.value) and "hunter2" not in str(caught.value)


def test_the_first_device_that_matches_and_validates_is_used(project):
    project.with_colours()
    for name, keys in {"a": {"runs": "rknn"}, "b": {"validates": False}, "c": {"runs": "ONNX-*"}, "d": {}}.items():
        project.append(table(name, **{"address": "Local", "runs": "onnx", **keys}))
    assert ProjectGraph.load(project.root).candidates[0].variant.outputs.name == "infer:onnx:net@c"


def test_a_board_is_not_taken_for_one_whose_name_is_longer():
    device = DeviceSettings(address="local", runs=["tvm-rk3588"])
    assert device.matches("tvm", "tvm-rk3588-float16") and not device.matches("tvm", "tvm-rk3588-mali-float16")


def test_two_names_for_one_board_take_turns():
    assert len({DeviceSettings(address=each, runs=["onnx"]).lock for each in ("ssh://a@Board", "SSH://b@board/")}) == 1


@given(st.sampled_from(["ssh://", "adb://", "rpc://"]), st.text("ab-@:/.[]% ;$'\n12", max_size=10))
def test_no_part_of_an_address_can_be_an_option_or_a_command(scheme, rest):
    try:
        parts = parse_address(scheme + rest)[1]
    except ValueError:
        return
    assert not any(part.startswith("-") or set(part) & set(" ;$'\n") for part in parts.values())


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]) | st.sampled_from("~/'\"$` \\"), min_size=1))
def test_a_path_reaches_the_shell_as_it_was_written(path):
    heard = subprocess.check_output(["/bin/sh", "-c", f"printf %s {quote_path(path)}"], env={"HOME": "/h o"})
    assert os.fsdecode(heard) == ("/h o" + (path[1:] or "/") if path.split("/")[0] == "~" else path)


@pytest.mark.parametrize("target", installed_targets())
@pytest.mark.parametrize("modules", [["inference"], ["machine", "timing"]])
def test_the_agent_is_python_3_8_and_its_parts_share_no_name(target, modules, tmp_path):
    device = Device("board", DeviceSettings(address="local", runs=[target]), tmp_path)
    script = join(*device.job(target, modules, {}).agent.values())
    names = Counter()
    for node in ast.parse(script, feature_version=(3, 8)).body:
        written = ast.walk(node) if isinstance(node, ast.Assign) else ()
        names.update(each.id for each in written if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
        names.update([node.name] if hasattr(node, "name") else [])
    assert "from toolchain" not in script and set(names.values()) == {1}, json.dumps(names)
