"""Targets whose compiler the user installs, and which can compile several models together."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from toolchain.config.schema import TargetOptions
from toolchain.config.values import Names
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Node, Plan, Result, Step, TaskId
from toolchain.errors import BuildError, suggest
from toolchain.targets.requests import TakeMember
from toolchain.validate.model import ModelGraph


def _nested(value: object) -> object:
    is_one_group = isinstance(value, list) and value and all(isinstance(each, str) for each in value)
    return [value] if is_one_group else value


class CompilerOptions(TargetOptions):
    UNRECORDED = TargetOptions.UNRECORDED | {"compiler", "groups"}

    compiler: Names = Field(
        (),
        description="The compiler's path, or a command that runs it, such as one for a container. In a command, "
        "`{work}` stands for the folder to mount.",
    )
    groups: Annotated[tuple[Names, ...], BeforeValidator(_nested)] = Field(
        (),
        description='Lists of models to compile together, such as `[["detector", "classifier"]]`. Their order counts.',
    )


Options = TypeVar("Options", bound=CompilerOptions)


def grouped(target: str, orders: Mapping[ModelGraph, Options], own: Set[str]) -> Iterator[list[ModelGraph]]:
    """Yields every model once, in its group or alone. `own` names the options in which a group's models may differ."""
    where = f"models.toml: `groups` of the target {target}"
    left = {each.name: each for each in orders}
    known = list(left)
    for names in dict.fromkeys(group for options in orders.values() for group in options.groups if group):
        for name in names:
            if name not in known:
                raise BuildError(f"{where} names {name!r}, which is no model with that target. {suggest(name, known)}")
            if name not in left or names.count(name) > 1:
                raise BuildError(f"{where} names {name!r} twice.", "A model can be in one group.")
        members = [left.pop(name) for name in names]
        first, *others = (orders[each].model_dump(exclude={"groups", *own}) for each in members)
        differing = [key for other in others for key in first if other[key] != first[key]]
        if differing:
            raise BuildError(
                f"{where} joins {' and '.join(names)}, which differ in `{differing[0]}`.",
                f"Set it once, under [targets.{target}].",
            )
        yield members
    yield from ([each] for each in left.values())


def add_compilation(
    target: str, prepared: Mapping[ModelGraph, Node], plan: Callable[[], Step]
) -> dict[ModelGraph, Node]:
    """Adds a group's compilation, and returns each model's compile node.

    The step gets the files of `prepared` as `models`, each under its model's name.
    """
    node = next(iter(prepared)).graph.node
    needs = {subject.name: each for subject, each in prepared.items()}

    def compiled(models: Mapping[str, Result]) -> Step:
        step = plan()
        files = {f"{name}/{file}": path for name, result in models.items() for file, path in result.files.items()}
        return replace(step, inputs={**step.inputs, "models": files}, options={**step.options, "names": list(models)})

    def files_of(name: str) -> Callable[[Result], Step]:
        return lambda whole: TakeMember(files=whole.under(f"{name}/")).step(HOST)

    def add_member(name: str, plan: Plan, **needs: Any) -> Node:
        return node(TaskId("compile", target, name), folder=f"{name}/{target}", **needs)(plan)

    if len(prepared) == 1:
        return {each: add_member(each.name, compiled, models=needs) for each in prepared}
    together = node(TaskId("cocompile", target, ",".join(needs)), models=needs)(compiled)
    return {each: add_member(each.name, files_of(each.name), whole=together) for each in prepared}
