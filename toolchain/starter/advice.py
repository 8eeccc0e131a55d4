"""What `init` tells the user when it has written a model's tables."""

from collections.abc import Iterator

from toolchain.config.project import FILE
from toolchain.config.toml_text import toml_key
from toolchain.starter.document import Draft
from toolchain.starter.guesses import GENERIC
from toolchain.starter.requests import GUESS


def findings_in_words(draft: Draft, *, is_new: bool) -> Iterator[str]:
    """Yields the lines on what could not be settled. `is_new` says that models.toml has no other model."""
    found = draft.findings
    labels = draft.examined.labels
    if not found.is_understood:
        yield from _not_understood(draft, is_new=is_new)
    if labels.note:
        yield labels.note
    if draft.form == "ultralytics":
        yield "Ultralytics exports this model. It is under the AGPL-3.0, and by its terms so are the weights."
    if problem := found.labels_problem or labels.problem:
        yield "The labels settled nothing. They are kept, and the build needs this mended:"
        yield problem
        if found.task:
            yield "To do without them, give the dataset `use_labels = false`."
    elif found.doubt:
        yield f"The gate will give no verdict. {found.doubt} Use images of what the model was trained to see."
    yield from _about_inputs(draft)
    for task, problem in found.passed_over.items():
        yield f"The outputs also suit {task}. If that is the task, set it, and mend this:"
        yield problem
    if found.caveat:
        yield f"The decoder is not shown to be right: {found.caveat}."
    if found.task == GENERIC and not draft.is_task_given and found.task_basis != "model":
        yield "No task fits the outputs, so they are compared and released as plain values. --task names one."
    if found.task == GENERIC and labels.are_kept:
        yield f"The labels are not used, since the task {GENERIC} reads none."


def guesses_in(tables: str) -> Iterator[str]:
    """Yields the lines of some tables that are marked as guesses, with the heading of each input's own table."""
    heading = None
    for line in tables.splitlines():
        is_guess = f"# {GUESS}" in line
        if line.startswith("["):
            heading = line if ".feed." in line and not is_guess else None
        if is_guess and heading:
            yield heading
            heading = None
        if is_guess:
            yield line


def _about_inputs(draft: Draft) -> Iterator[str]:
    examined = draft.examined
    if examined.unfed:
        inputs = ", ".join(f"{each.name} {each.source_shape}" for each in examined.unfed)
        table = f"[models.{toml_key(draft.name)}.feed.{toml_key(examined.unfed[0].name)}]"
        yield f"Nothing in your samples feeds these inputs, and the build needs that mended: {inputs}."
        yield f"Give one that never changes a `value`, as under {table}. For the others, each sample needs a file:"
        yield "name a list with one in each line for every input, parallel folders, or an .npz file with an array each."
    if examined.has_clips:
        yield "The model keeps state, so each folder of images is one clip, whose frames it is fed in order."


def _not_understood(draft: Draft, *, is_new: bool) -> Iterator[str]:
    yield f"edgekiln does not know how to read {draft.name}. Its outputs are:"
    yield from (f"  {name} {shape}" for name, shape in draft.facts.final_shapes.items())
    if draft.findings.failures:
        yield "These came nearest:"
        yield from (f"  {line}" for line in draft.findings.failures)
    if draft.examined.labels.are_read and not draft.is_task_given:
        yield "It was tried only for the kind of your labels. If it has another task, give --data the images alone."
    yield "If your images do not show what the model finds, run `init` again with some that do."
    yield "A detector's head can also be described in models.toml, with no code: see `decode.head`."
    yield "To release the outputs as plain values, run `init` again with --task generic."
    undoing = f"delete {FILE}" if is_new else f"take {draft.name} out of {FILE}"
    yield f"Before you run it again, {undoing}. Delete {draft.own_decoder}.py too."
