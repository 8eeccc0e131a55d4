"""The GitHub workflows: the project's own, and the one that the manual gives to users."""

import re
import shutil
import subprocess

import pytest

from kit.project import REPOSITORY

pytestmark = pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")


@pytest.mark.parametrize("file", [".github/workflows/check.yml", "docs/how-to/release.md"])
def test_actionlint_finds_nothing(file):
    text = (REPOSITORY / file).read_text()
    (workflow,) = re.findall(r"(?s)```yaml\n(.*?)```", text) or [text]
    ended = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
