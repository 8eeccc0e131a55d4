"""The `edgekiln` command. Each module here with a `register` function adds a subcommand."""

import argparse
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
