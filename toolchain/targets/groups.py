"""Targets whose compiler the user installs, and which can compile several models together."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Annotated, TypeVar

from pydantic import BeforeValidator, Field

from toolchain.config.schema import Names, TargetOptions
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Node, Result, Step
from toolchain.errors import BuildError, suggest
from toolchain.validate.nodes import Subject


def _nested(value: object) -> object:
    is_one_group = isinstance(value, list) and value and all(isinstance(each, str) for each in value)
    return [value] if is_one_group else value


class CompilerOptions(TargetOptions):
    compiler: Names = Field(
        (),
        description="Its path, or a command that ends with it, with `{work}` for the folder to mount.",
    )
    groups: Annotated[tuple[Names, ...], BeforeValidator(_nested)] = Field(
        (), description='Models to compile together, in order: `[["detector", "classifier"]]`.'
    )


Options = TypeVar("Options", bound=CompilerOptions)


def grouped(target: str, orders: Mapping[Subject, Options], own: Set[str]) -> Iterator[list[Subject]]:
    """Every model once, in its group or alone. `own` names the options in which a group's models may differ."""
    where, left = f"models.toml: `groups` of the target {target}", {each.name: each for each in orders}
    known = list(left)
    for names in dict.fromkeys(group for options in orders.values() for group in options.groups if group):
        for name in names:
            if name not in known:
                raise BuildError(f"{where} names {name!r}, which is no model with that target. {suggest(name, known)}")
            if name not in left or names.count(name) > 1:
                raise BuildError(f"{where} names {name!r} twice.", "A model can be in one group.")
        members = [left.pop(name) for name in names]
        first, *others = (orders[each].model_dump(exclude={"groups", *own}) for each in members)
        if key := next((key for other in others for key in first if other[key] != first[key]), None):
            raise BuildError(
                f"{where} joins {' and '.join(names)}, which differ in `{key}`.",
                f"Set it once, under [targets.{target}].",
            )
        yield members
    yield from ([each] for each in left.values())


def add_compilation(target: str, prepared: Mapping[Subject, Node], plan: Callable[[], Step]) -> dict[Subject, Node]:
    """Each model's compile node. The step gets the files of `prepared` as `models`, each under its model's name."""
    subjects = list(prepared)
    node, names = subjects[0].graph.node, [each.name for each in subjects]

    def compiled(*results: Result) -> Step:
        step = plan()
        files = {
            f"{name}/{file}": path
            for name, result in zip(names, results, strict=True)
            for file, path in result.files.items()
        }
        return replace(step, inputs={**step.inputs, "models": files}, options={**step.options, "names": names})

    def add_member(name: str, needs: Sequence[Node], member: Callable[..., Step]) -> Node:
        return node(f"compile:{target}:{name}", *needs, folder=f"{name}/{target}")(member)

    if len(subjects) == 1:
        return {subjects[0]: add_member(names[0], list(prepared.values()), compiled)}
    together = node(f"cocompile:{target}:{','.join(names)}", *prepared.values())(compiled)

    def share_of(name: str) -> Callable[[Result], Step]:
        return lambda whole: Step("toolchain.targets.shares:take_share", HOST, {"files": whole.under(f"{name}/")})

    return {each: add_member(each.name, [together], share_of(each.name)) for each in subjects}
