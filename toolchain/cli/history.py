"""`edgekiln history`: the runs of `doit bench`, listed, shown, compared and exported."""

import json
import sys
from pathlib import Path

from toolchain.bench import comparison, history
from toolchain.bench.export import write_csv
from toolchain.cli import Commands
from toolchain.config.loading import load_project
from toolchain.engine.files import display_path
from toolchain.errors import BuildError
from toolchain.project_graph import schema_parts
from toolchain.records.bench import SCHEMA, BenchRun
from toolchain.records.codec import encoded
from toolchain.terminal.bench import print_comparison, print_platforms, print_run, print_runs
from toolchain.terminal.steps import console_on, printable

NAMING = "an id or its start, a tag, `last` or `previous`"


def register(commands: Commands) -> None:
    command = commands.add_parser("history", help="list, show, compare or export the runs of `doit bench`")
    command.add_argument("--file", type=Path, help="a history other than this project's")
    command.set_defaults(run=list_runs)
    actions = command.add_subparsers(metavar="ACTION")

    action = actions.add_parser("list", help="one line for each run (the default)")
    action.add_argument("--tag", help="only the runs with this tag")

    action = actions.add_parser("show", help="one run's table")
    action.add_argument("name", nargs="?", default="last", metavar="RUN", help=NAMING)
    action.set_defaults(run=show)

    action = actions.add_parser("compare", help="two runs, with the noise of each")
    action.add_argument("old", nargs="?", default="previous", help=NAMING)
    action.add_argument("new", nargs="?", default="last")
    action.add_argument("--json", dest="as_json", action="store_true")
    action.set_defaults(run=compare)

    action = actions.add_parser("export", help="print runs as CSV or JSON")
    action.add_argument("names", nargs="*", metavar="RUN", help=f"{NAMING} (default: all)")
    action.add_argument("--format", dest="form", type=str.lower, choices=("csv", "json"), default="csv")
    action.add_argument("--tag", help="only the runs with this tag")
    action.set_defaults(run=export)


def list_runs(file: Path | None, tag: str | None = None) -> None:
    print_runs(console_on(), _runs(file, tag))


def show(file: Path | None, name: str) -> None:
    run = history.find(_runs(file), name)
    console = console_on()
    print_runs(console, [run])
    print_platforms(console, run)
    print_run(console, run)


def compare(file: Path | None, old: str, new: str, as_json: bool) -> None:
    runs = _runs(file)
    old_run = history.find(runs, old)
    new_run = history.find(runs, new)
    pairs = comparison.compare(old_run, new_run)
    if as_json:
        print(json.dumps({"schema": SCHEMA, "old": old_run.id, "new": new_run.id, "pairs": encoded(pairs)}, indent=2))
    else:
        console = console_on()
        print_runs(console, [old_run, new_run])
        print_comparison(console, pairs)


def export(file: Path | None, names: list[str], form: str, tag: str | None) -> None:
    runs = _runs(file, tag)
    chosen = [history.find(runs, name) for name in names] or runs
    if form == "csv":
        write_csv(chosen, sys.stdout)
    else:
        print(json.dumps({"schema": SCHEMA, "runs": encoded(chosen)}, indent=2))


def _runs(file: Path | None, tag: str | None = None) -> list[BenchRun]:
    path = file or load_project(Path.cwd(), *schema_parts()).history
    runs = history.read(path, complain=lambda text: print(f"warning: {printable(text)}", file=sys.stderr))
    if not runs:
        raise BuildError(f"There are no runs in {display_path(path)}.", "`doit bench` records one.")
    if not tag:
        return runs
    tagged = [run for run in runs if tag in run.tags]
    if not tagged:
        raise BuildError(f"No run has the tag {tag!r}.", "`edgekiln history` lists the runs with their tags.")
    return tagged
