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
    """Says whether a setup's model is compiled together with others."""
    return any(setup.model in group and len(group) > 1 for group in getattr(setup.options, "groups", ()))


def check_devices(name: str, devices: Sequence[Device]) -> None:
    """Refuses devices on which the models of the experiment `name` cannot be timed in one process."""
    where = f"{FILE}: bench.sharing.{name}.devices"
    for each in devices:
        cure = "Use a device that is local, or on SSH or adb."
        if each.settings.is_emulator:
            raise BuildError(f"{where}: {each.name} is an emulator.", cure)
        if each.settings.kind == "rpc":
            raise BuildError(f"{where}: {each.name} is an RPC server, so its network would be timed.", cure)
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
    by_variant: defaultdict[tuple[str, str], dict[str, Setup]] = defaultdict(dict)
    for each in setups:
        if any(names_variant(pattern, each.target, each.variant.name) for pattern in patterns):
            by_variant[each.variant.name, each.label][each.model] = each
    complete = []
    for by_model in by_variant.values():
        if by_model.keys() >= set(models):
            complete.append(tuple(by_model[model] for model in models))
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
    for together in complete:
        compiled = tuple(each.variant.compiled for each in together)
        label = together[0].label
        if together[0].changes == SEPARATE:
            label = "separate"
        elif any(map(is_co_compiled, together)):
            label = f"co-compiled {label}".strip()
        for threads in dict.fromkeys(settings.threads) or [None]:
            for mode, places in arrangements.items():
                yield Case(
                    setups=together,
                    compiled=compiled,
                    devices=places,
                    modes=(mode,),
                    threads=threads,
                    repetitions=repetitions,
                    sharing=name,
                    label=label,
                )
