"""Reads models.toml into a Project. The caller says which targets and tasks are installed."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError, create_model

from toolchain.config.bench import Bench
from toolchain.config.checks import check_bench, check_model, check_names_differ, check_pipelines
from toolchain.config.devices import DeviceSettings
from toolchain.config.inheritance import with_inherited_chips, with_inherited_targets
from toolchain.config.mistakes import describe
from toolchain.config.pipelines import PipelineSettings
from toolchain.config.project import FILE, Project, TargetTables, Tasks
from toolchain.config.release import Release
from toolchain.config.schema import Dataset, Model, ProjectInfo, TargetOptions
from toolchain.config.section import Section
from toolchain.config.text import read_toml_text
from toolchain.config.values import AnyCase, Name, function_or_one_of
from toolchain.errors import BuildError
from toolchain.records.codec import Json

Table = TypeVar("Table", bound=Section)


def load_project(root: Path, targets: TargetTables, tasks: Tasks) -> Project:
    if not (root / FILE).is_file():
        raise BuildError(f"There is no {FILE} in {root}.", "Start one with `edgekiln init MODEL --data DIR`.")
    return parse_project(read_toml_text(root / FILE, FILE), root, targets, tasks)


def parse_project(text: str, root: Path, targets: TargetTables, tasks: Tasks) -> Project:
    document = _parse_document(text, targets, tasks)
    check_pipelines(document.pipelines, document.models)
    models = with_inherited_targets(document.models, document.pipelines)
    options = {}
    for name, model in models.items():
        check_model(name, model, datasets=document.datasets, targets=targets, tasks=tasks)
        options[name] = _options_of(model, document.targets, targets)
    options = with_inherited_chips(options, document.models, document.pipelines)
    check_names_differ(document.models)
    release = {name: _merged(Release, document.release, model.release) for name, model in document.models.items()}
    project = Project(
        root=root,
        info=document.project,
        datasets=document.datasets,
        models=models,
        pipelines=document.pipelines,
        options=options,
        release=release,
        devices=document.devices,
        bench=document.bench,
    )
    check_bench(project, targets)
    return project


def changed_options(target: str, options: TargetOptions, changes: Json) -> TargetOptions:
    """Returns a target's options with one combination of [bench.sweep] applied."""
    given = {key: getattr(options, key) for key in options.model_fields_set}
    try:
        return type(options).model_validate(given | dict(changes))
    except ValidationError as error:
        mistakes = describe(f"{FILE}: bench.sweep.{target}", error, type(options))
        raise BuildError(mistakes.replace(" in the file.", ".")) from None


def document_type(targets: TargetTables, tasks: Tasks) -> type[Section]:
    """Returns the whole file's type, with a table for each target under [targets] and under each model."""
    tables: dict[str, Any] = {name: (options | None, None) for name, options in targets.items()}
    model = create_model("Model", __base__=model_type(tasks), release=(Release | None, None), **tables)
    shared: Any = create_model("Targets", __base__=Section, **tables) | None
    return create_model(
        "ModelsToml",
        __base__=Section,
        format=(Literal[1], Field(1, description="The version of this file's format.")),
        project=(ProjectInfo, Field(default_factory=ProjectInfo)),
        datasets=(dict[Name, Dataset], Field(default_factory=dict)),
        models=(dict[Name, model], Field(min_length=1)),
        pipelines=(dict[Name, PipelineSettings], Field(default_factory=dict)),
        targets=(shared, None),
        release=(Release | None, None),
        devices=(dict[Name, DeviceSettings], Field(default_factory=dict)),
        bench=(Bench, Field(default_factory=Bench)),
    )


def model_type(tasks: Tasks) -> type[Model]:
    """Returns the type of a model's table, which takes only the installed tasks and their decoders."""
    decoders = list(dict.fromkeys(name for each in tasks.values() for name in each.decoders))
    task: Any = Literal.__getitem__(tuple(tasks))
    decoder: Any = Annotated[str, function_or_one_of("decoder", decoders)]
    meaning = (
        "How the outputs become answers. The default is the decoder that fits the model's outputs. "
        f"Name your own `module:function`, or one of {', '.join(f'`{name}`' for name in decoders)}."
    )
    return create_model(
        "Model",
        __base__=Model,
        task=(
            Annotated[task, AnyCase],
            Field("generic", description="What the outputs mean, which decides the metric."),
        ),
        decoder=(decoder | None, Field(None, description=meaning)),
    )


def _parse_document(text: str, targets: TargetTables, tasks: Tasks) -> Any:
    """Parses models.toml into an instance of `document_type`, which checks each table by itself."""
    try:
        written = tomllib.loads(text)
        # Describing the other targets' tables to pydantic would only slow every start.
        described = {name: targets[name] for name in _table_names(written) if name in targets}
        return document_type(described, tasks).model_validate(written)
    except tomllib.TOMLDecodeError as error:
        is_bad_escape = "\\" in str(error) or "hex" in str(error)
        cure = "Write paths with '/', or in single quotes." if is_bad_escape else ""
        raise BuildError(f"{FILE} is not valid TOML: {error}.", cure) from None
    except RecursionError:
        raise BuildError(f"{FILE} is nested too deeply.", "Look for brackets that are opened many times.") from None
    except ValidationError as error:
        raise BuildError(describe(FILE, error, document_type(targets, tasks))) from None


def _options_of(model: Model, shared: Section | None, targets: TargetTables) -> dict[str, TargetOptions]:
    """Returns a model's options for each of its targets: its own table, laid over the one in [targets]."""
    options = {}
    for target in model.targets:
        shared_table = getattr(shared, target, None)
        own_table = getattr(model, target, None)
        options[target] = _merged(targets[target], shared_table, own_table)
    return options


def _table_names(table: Json) -> Iterator[str]:
    """Yields every key of a table, and of the tables in it."""
    for name, value in table.items():
        yield name
        if isinstance(value, dict):
            yield from _table_names(value)


def _merged(kind: type[Table], *tables: Table | None) -> Table:
    """Returns a table with the keys that are set in any of these. A later one overrides an earlier one."""
    given = {key: getattr(table, key) for table in tables if table for key in table.model_fields_set}
    return kind.model_validate(given)
