"""The pages that spell out a plugin, and the packages that their code blocks make."""

import re
import subprocess
import sys

from kit.project import BIN, REPOSITORY

TARGET_PAGE = REPOSITORY / "docs/how-to/new-target.md"
TASK_PAGE = REPOSITORY / "docs/how-to/new-task.md"
VENDOR_PAGE = REPOSITORY / "tests/kit/vendor-plugin.md"


def files_of(page):
    """Each code block that starts with a file's name."""
    return dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", page.read_text(), re.DOTALL))


def install(files, folder):
    """Gives the folder to put on PYTHONPATH."""
    source = folder / "source"
    site = folder / "site"
    for name, text in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    subprocess.run(
        [BIN / "uv", "pip", "install", "-q", "--python", sys.executable, "--target", site, source], check=True
    )
    return site
