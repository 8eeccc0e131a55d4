"""Imports a model for a first look, in the shapes that the user's samples suggest."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from toolchain.config.front_ends.tokens import TokensTable
from toolchain.engine.graph import Node, Result, TaskId
from toolchain.errors import BuildError
from toolchain.kinds.base import Kind, installed_kinds
from toolchain.records.dataset import DatasetIndex
from toolchain.records.inherited import inherited
from toolchain.records.source import Signature, SourceInfo
from toolchain.records.tokens import TokenizerInfo
from toolchain.sources.nodes import IMPORTER, Source
from toolchain.sources.requests import Load
from toolchain.sources.shapes import InputChoices, Shapes
from toolchain.starter.guesses import guess_task
from toolchain.starter.requests import ArrayShapes, FitWindow, WindowFit
from toolchain.starter.sizes import LINE, Sides, size_for_task, size_of_images
from toolchain.starter.sound_feeds import USUAL_RATE, usual_window
from toolchain.starter.steps import TrialSteps
from toolchain.validate.input_choices import add_input_choices

Make = Callable[[Node], Result]


@dataclass(frozen=True, kw_only=True)
class FirstLook:
    """A model that is imported with guesses for all that it leaves open."""

    imported: Result
    window: WindowFit = field(default_factory=WindowFit)  # where the samples have sound


def first_look(
    source: Source,
    steps: TrialSteps,
    make: Make,
    *,
    samples: DatasetIndex,
    arrays: ArrayShapes | None,
    task: str | None,
    tokenizer: str | None,
) -> FirstLook:
    """Imports the model. `tokenizer` is the one that the user has named."""
    kinds = [each.kind for each in samples.columns] if samples.columns else [samples.kind]
    if "sounds" in kinds:
        return _for_sound(source, make, length=usual_window(samples), size=size_of_images(samples))
    if "texts" in kinds:
        length = _length_of_texts(source, steps, make, tokenizer)
        return FirstLook(imported=make(_import(source, "", Shapes(tokens=length))))
    return FirstLook(imported=_for_images_or_arrays(source, make, samples=samples, arrays=arrays, task=task))


def import_without_samples(source: Source, make: Make) -> Result:
    """Imports a model in any shapes that work. One that fails at the usual ones may be waiting for sound."""
    try:
        return make(_import(source, "", Shapes()))
    except BuildError:
        with suppress(BuildError):
            return _for_sound(replace(source, name=f"{source.name}, for sound"), make, length=USUAL_RATE).imported
        raise


def _import(source: Source, title: str, likely: Shapes) -> Node:
    """Adds a tentative import. Each of one model needs a `title` of its own."""
    _, imported = replace(source, name=f"{source.name}{title}").add_import(tentative=True, likely=likely)
    return imported


def _for_sound(source: Source, make: Make, *, length: int, size: Sides | None = None) -> FirstLook:
    """Imports a model with the window that its graph asks for, or else with one of this `length`."""
    converted, imported = source.add_import(tentative=True, likely=Shapes(size=size, samples={"": (length,)}))
    loading = source.loading(make(converted), make(source.identified), None)
    fit = WindowFit()
    if loading.main in loading.model:  # a TFLite file may have no ONNX form
        loading = replace(loading, shapes=replace(loading.shapes, tentative=True))
        step = FitWindow(**inherited(loading, Load)).step(IMPORTER)
        fit = WindowFit.load(make(Node(TaskId("try", "window"), lambda: step)).files)
    if fit.window and SourceInfo.load(make(source.identified).files).format == "onnx":  # a converter closes shapes
        imported = _import(source, ", with its window", Shapes(size=size, samples={"": (fit.window,)}))
    return FirstLook(imported=make(imported), window=fit)


def _length_of_texts(source: Source, steps: TrialSteps, make: Make, tokenizer: str | None) -> int | None:
    """Returns the number of tokens that a build would choose for these texts."""
    if tokenizer:  # the name of the input that takes the ids is not known yet, and not needed
        model = source.model.model_copy(update={"feed": {"ids": TokensTable(tokenizer=tokenizer)}})
        source = replace(source, model=model)
    found, choices = add_input_choices(source, steps.parts)
    if TokenizerInfo.find(make(found).files) is None:
        raise BuildError(
            f"{source.name} is given texts, but came with no tokenizer.", "Name its tokenizer.json with --tokenizer."
        )
    return InputChoices.load(make(choices).files).tokens


def _for_images_or_arrays(
    source: Source, make: Make, *, samples: DatasetIndex, arrays: ArrayShapes | None, task: str | None
) -> Result:
    """Closes open shapes as the samples suggest. If they suggest nothing, the model's task may, once that shows."""

    def kind_of(facts: Signature) -> Kind:
        return installed_kinds()[task or guess_task(facts)[0]]

    likely = Shapes(size=size_of_images(samples), samples=arrays.shapes if arrays else {})
    if likely != Shapes():
        with suppress(BuildError):  # its layers may need another size
            imported = make(_import(source, ", as the samples are", likely))
            # A road or a panorama is as wide as a line of text, and a task that has a size of its own reads no lines.
            if likely.size != LINE or kind_of(Signature.load(imported.files)).open_size is None:
                return imported
    imported = make(_import(source, "", Shapes()))
    facts = Signature.load(imported.files)
    size = size_for_task(kind_of(facts), samples)
    is_open = facts.image and facts.image.is_open and not (facts.noted.size or source.model.input.size)
    if size and is_open:
        return make(_import(source, ", at its task's size", Shapes(size=size)))
    return imported
