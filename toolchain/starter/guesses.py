"""What can be told of a model from its tensors alone. The trial starts from there."""

import math
from collections.abc import Iterator
from dataclasses import replace

from toolchain.config.schema import Model
from toolchain.kinds.base import Kind, installed_kinds, reading_of
from toolchain.kinds.classes import model_classes
from toolchain.records.codec import Json, Symbol
from toolchain.records.reading import Proposal
from toolchain.records.source import Signature
from toolchain.starter.requests import PLAINEST_PRESET, Candidate, PossibleTask

GENERIC: str = Model.model_fields["task"].default


def guess_task(model: Signature) -> tuple[str, str | None]:
    """Gives the likeliest task, and its decoder if it needs one."""
    task = next(iter(fitting_tasks(model)), GENERIC)
    return task, guess_decoder(model, installed_kinds()[task])


def guess_task_beyond_one_image(model: Signature, *, is_given_images: bool) -> str:
    """Gives the likeliest task of a model that takes sound, a text or several files, on which nothing is tried.

    A map of two pictures may mean anything, so only a decoder's own shapes count for a task with places.
    """
    if model.task:
        return model.task
    kinds = installed_kinds()
    for task in fitting_tasks(model):
        kind = kinds[task]
        has_own_shapes = is_given_images and isinstance(kind.fits(model), str) and not kind.gives_picture
        if has_own_shapes or not (kind.labels.places or kind.gives_picture or kind.decoders):
            return _for_its_scores(task, model)
    first_output, first_shape = next(iter(model.final_shapes.items()))
    if first_output in (model.token_outputs or ()):
        return next(task for task, kind in kinds.items() if kind.pools_tokens)
    if len(model.final_shapes) > 1 and not is_given_images:
        # A classifier may give its features or its spectrogram too, after its scores.
        first_alone = replace(model, host_outputs=[first_output], host_shapes=[list(first_shape)])
        return guess_task_beyond_one_image(first_alone, is_given_images=False)
    return GENERIC


def _for_its_scores(task: str, model: Signature) -> str:
    """Gives the task's relative for independent scores, if the model gives several with a sigmoid each."""
    name, shape = next(iter(model.final_shapes.items()))
    if name not in (model.sigmoid_outputs or ()) or math.prod(shape) == 1:
        return task
    relatives = (other for other, kind in installed_kinds().items() if kind.refines == task and kind.reads_sigmoids)
    return next(relatives, task)


def fitting_tasks(model: Signature) -> list[str]:
    """Lists the tasks that the outputs' shapes suit. One that names a decoder, or refines another, knows more."""
    if model.task:
        return [model.task]
    kinds = installed_kinds()
    fits = {task: fit for task, kind in kinds.items() if (fit := kind.fits(model))}
    return sorted(fits, key=lambda task: (not isinstance(fits[task], str), not kinds[task].refines))


def tasks_by_likelihood(model: Signature) -> list[str]:
    """Lists the tasks that fit, then their relatives, then the others that labels or a verdict could show."""
    kinds = installed_kinds()
    tasks = fitting_tasks(model)
    if tasks:
        likeliest = tasks[0]
        if refined := kinds[likeliest].refines:
            tasks.append(refined)
        tasks += (name for name, kind in kinds.items() if kind.refines == likeliest)
    # An object's keypoints or mask would be lost if it were first read as a plain box.
    tasks += (name for name, kind in kinds.items() if kind.refines and kind.verdict_tells_task)
    tasks += (name for name, kind in kinds.items() if not (kind.refines or kind.is_generic))
    return list(dict.fromkeys(tasks))


def guess_decoder(model: Signature, kind: Kind) -> str | None:
    """Names the decoder that the outputs' shapes suggest, or else the task's first."""
    fit = kind.fits(model)
    if isinstance(fit, str):
        return fit
    return next(iter(kind.decoders), None)


def guess_preset(model: Signature, kind: Kind, decoder: str | None) -> str:
    """Names the preprocessing with which such a model is usually trained."""
    if decoder:
        return kind.preset_for(model, decoder) or kind.decoders[decoder].preset
    from_pytorch = not any(each.channels_last for each in model.inputs)
    is_colour = all(each.shape[1] == 3 for each in model.inputs if each.is_image)
    return kind.preset if from_pytorch and is_colour else PLAINEST_PRESET


def possible_task(task: str, model: Signature, *, decode: Json, labellings: list[str], fits: bool) -> PossibleTask:
    """Gives all that a trial needs to try a model as this task. `decode` has the keys that the user has given."""
    kind = installed_kinds()[task]
    return PossibleTask(
        reading=reading_of(task, settings=decode),
        candidates=_candidates(model, kind),
        metric=Symbol(kind.metric),
        evidence=Symbol(kind.evidence) if kind.evidence else None,
        verdict=Symbol(kind.verdict) if kind.verdict else None,
        fits=fits,
        verdict_tells_task=kind.verdict_tells_task,
        reads_lines=kind.reads_lines,
        gives_picture=kind.gives_picture,
        labellings=labellings,
    )


def _candidates(model: Signature, kind: Kind) -> list[Candidate]:
    """Lists the ways in which a task could read the model, the likeliest first."""
    if not kind.decoders:
        preset = guess_preset(model, kind, None)
        return [Candidate(title="", decoder=None, decode={}, preset=preset, classes=model_classes(model, kind, None))]
    likeliest = kind.fits(model)
    twins = kind.rivals(model)
    candidates: dict[str, Candidate] = {}
    for proposal in sorted(_proposals(model, kind), key=lambda each: each.decoder != likeliest or bool(each.head)):
        decode = {**proposal.settings, "head": proposal.head} if proposal.head else proposal.settings
        title = proposal.decoder
        if decode:
            earlier = [each for each in candidates.values() if each.decoder == proposal.decoder]
            title += f" #{len(earlier) + 1}"
        candidates[title] = Candidate(
            title=title,
            decoder=proposal.decoder,
            decode=decode,
            preset=proposal.preset,
            classes=model_classes(model, kind, proposal.decoder, proposal.classes),
            is_unmistakable=not decode and proposal.decoder == likeliest and likeliest in kind.unmistakable,
            has_twin=proposal.decoder in twins,
        )
    return list(candidates.values())


def _proposals(model: Signature, kind: Kind) -> Iterator[Proposal]:
    """Yields the readings that the shapes allow. A task that has no descriptions of heads offers all its decoders."""
    if all(decoder.heads is None for decoder in kind.decoders.values()):
        for name in kind.decoders:
            yield Proposal(decoder=name, head={}, preset=guess_preset(model, kind, name))
    yield from kind.readings(model)
