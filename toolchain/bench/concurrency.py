"""Several models at once: taking turns on one device, or with a thread and a device each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice

from toolchain.bench.cases import Case
from toolchain.bench.setups import Setup
from toolchain.config.bench import Bench
from toolchain.config.devices import names_variant
from toolchain.config.project import FILE
from toolchain.devices.nodes import Device
from toolchain.errors import BuildError

SEPARATE = {"groups": ()}  # the change to a target's options that compiles each model by itself


def is_co_compiled(setup: Setup) -> bool:
    return any(setup.model in group and len(group) > 1 for group in getattr(setup.options, "groups", ()))


def check_devices(name: str, devices: Sequence[Device]) -> None:
    where = f"{FILE}: bench.sharing.{name}.devices"
    for each in devices:
        if each.settings.is_emulator or each.settings.kind == "rpc":
            reason = (
                "is an emulator" if each.settings.is_emulator else "is an RPC server, so its network would be timed"
            )
            raise BuildError(f"{where}: {each.name} {reason}.", "Use a device that is local, or on SSH or adb.")
    if len({(each.settings.address, each.settings.python) for each in devices}) > 1:
        raise BuildError(
            f"{where}: they differ in `address` or `python`, but the models run in one process.",
            "Declare each accelerator of one machine as a device, with its own `unit`.",
        )


def sharing_cases(name: str, settings: Bench, setups: Iterable[Setup], devices: Sequence[Device]) -> Iterator[Case]:
    """Yields the cases of one experiment in sharing. `setups` are those that all the `devices` run."""
    experiment = settings.sharing[name]
    models = experiment.models
    turns = sorted(set(experiment.switch_every))
    patterns = experiment.variants or ("*",)
    teams: defaultdict[tuple[str, str], dict[str, Setup]] = defaultdict(dict)
    for each in setups:
        if any(names_variant(pattern, each.target, each.variant.name) for pattern in patterns):
            teams[each.variant.name, each.label][each.model] = each
    complete = [tuple(team[model] for model in models) for team in teams.values() if team.keys() >= set(models)]
    if not complete:
        raise BuildError(
            f"{FILE}: bench.sharing.{name}: its models have no variant in common that {devices[0].name} runs.",
            "Give them a common target, and name `devices` that run it.",
        )

    shared = (devices[0],) * len(models)
    arrangements = {**{f"switch-{turn}": shared for turn in turns}, "threads": shared}
    if len(devices) > 1:
        arrangements["devices"] = tuple(islice(cycle(devices), len(models)))
    repetitions = max(settings.repetitions, 2 * turns[-1])  # the same work in each, and every model comes back
    for team in complete:
        compiled = tuple(each.variant.compiled for each in team)
        label = team[0].label
        if team[0].changes == SEPARATE:
            label = "separate"
        elif any(map(is_co_compiled, team)):
            label = f"co-compiled {label}".strip()
        for threads in dict.fromkeys(settings.threads) or [None]:
            for mode, places in arrangements.items():
                yield Case(
                    setups=team,
                    compiled=compiled,
                    devices=places,
                    modes=(mode,),
                    threads=threads,
                    repetitions=repetitions,
                    sharing=name,
                    label=label,
                )
