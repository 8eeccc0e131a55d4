"""The `edgekiln` command. Each module here with a `register` function adds a subcommand."""

import argparse
from typing import TypeAlias

from toolchain.system import check_system

check_system()  # before any module that needs Linux is imported

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
