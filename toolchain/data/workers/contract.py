"""Settles the input contract from the model, its source's own preprocessing, and models.toml."""

import shutil
from dataclasses import replace
from pathlib import Path

from toolchain.data.requests import SettleContract
from toolchain.data.workers.front_ends import tokens
from toolchain.data.workers.front_ends.base import Asked
from toolchain.data.workers.front_ends.choice import FRONT_ENDS
from toolchain.data.workers.host_spectrogram import with_network_inputs
from toolchain.errors import BuildError, abbreviate, suggest
from toolchain.records.contract import Contract
from toolchain.records.feed import FeedSettings
from toolchain.records.files import SPECTROGRAM
from toolchain.records.sound import SoundSettings
from toolchain.records.source import Signature, SourceInput
from toolchain.records.tokens import TOKENIZER
from toolchain.sources.shapes import plain


def settle_contract(out: Path, request: SettleContract) -> str:
    signature = Signature.read(request.signature)
    _refuse_unknown_inputs(signature, request)
    asked = [_asked(each, signature, request) for each in signature.inputs]
    _refuse_idle_input_table(asked, request)
    _refuse_inputs_that_images_cannot_fill(asked, request)
    _refuse_inputs_that_texts_cannot_fill(asked, request)
    inputs = [FRONT_ENDS[each.settings.front_end].settle(each) for each in asked]
    contract = Contract(
        inputs=inputs,
        outputs=signature.outputs,
        classes=signature.classes,
        keypoints=signature.noted.keypoints,
        alphabet=signature.noted.alphabet,
        decoder=request.decoder,
    )
    if request.spectrogram and signature.network_inputs:
        contract = with_network_inputs(contract, signature.network_inputs)
        shutil.copyfile(request.spectrogram, out / SPECTROGRAM)
    contract.save(out)
    if request.tokenizer and any(each.tokens for each in inputs):
        shutil.copyfile(request.tokenizer[TOKENIZER], out / TOKENIZER)
    summary = [FRONT_ENDS[each.front_end].describe(each) for each in inputs]
    if request.decoder:
        summary.append(f"decoder {request.decoder}")
    return "; ".join(summary)


def _asked(source: SourceInput, signature: Signature, request: SettleContract) -> Asked:
    """Finds an input's table under `feed`, or else the settings that it has by default."""
    table = f"models.{request.model}.input"
    settings = _default_settings(source, signature, request)
    for name, written in request.feed.items():
        if plain(name) == plain(source.name):
            table = f"models.{request.model}.feed.{name}"
            settings = _over_own_sound(written, signature)
    return Asked(source=source, settings=settings, table=table, signature=signature, request=request)


def _over_own_sound(written: FeedSettings, signature: Signature) -> FeedSettings:
    """Keeps what the source says of its sound, as far as a table is silent about it."""
    if not (written.sound and signature.sound):
        return written
    return replace(written, sound=SoundSettings.from_json(signature.sound.to_json() | written.sound.to_json()))


def _default_settings(source: SourceInput, signature: Signature, request: SettleContract) -> FeedSettings:
    if source.state:
        return FeedSettings(front_end="state", state=source.state)
    if of_a_text := tokens.default_settings(source, signature, request):
        return of_a_text
    if signature.sound and "arrays" not in request.kinds:
        return FeedSettings(front_end="sound", sound=signature.sound)
    takes_pixels = request.kinds != ["arrays"] or bool(request.chosen or signature.preprocessing)
    if takes_pixels and source.is_image:
        return FeedSettings(front_end="picture", picture=request.chosen)
    return FeedSettings(front_end="array")


def _refuse_unknown_inputs(signature: Signature, request: SettleContract) -> None:
    known = [plain(each.name) for each in signature.inputs]
    for name in request.feed:
        if plain(name) not in known:
            raise BuildError(
                f"models.toml: models.{request.model}.feed names {name!r}, which is no input. {suggest(name, known)}"
            )


def _refuse_idle_input_table(asked: list[Asked], request: SettleContract) -> None:
    """Refuses [models.X.input] where no picture is left for it."""
    table = f"models.{request.model}.input"
    pictures = [each for each in asked if each.settings.front_end == "picture"]
    if any(each.table == table for each in pictures):
        return
    if pictures and request.chosen:
        raise BuildError(
            f"models.toml: {table} and {pictures[0].table} are both for the same picture.",
            f"Move the keys of [{table}] to [{pictures[0].table}].",
        )
    if request.chosen.normalises:
        raise BuildError(
            f"models.toml: {table} normalises images, but {request.model} takes none.",
            "Remove the table, and store the arrays as the model receives them.",
        )


def _refuse_inputs_that_images_cannot_fill(asked: list[Asked], request: SettleContract) -> None:
    if "images" not in request.kinds:
        return
    fed = [each for each in asked if each.settings.front_end != "state"]
    for each in fed:
        if each.settings.front_end != "picture" or not each.source.is_image:
            raise BuildError(
                f"The input {each.source.name!r} of {request.model} has shape {each.source.shape}, "
                "which images cannot fill.",
                "Give it a dataset of .npy or .npz arrays, or a `loader`.",
            )
    if len(fed) > 1:
        names = abbreviate([each.source.name for each in fed])
        raise BuildError(
            f"{request.model} takes several images ({names}), but a dataset of image files has one for each sample.",
            "Use .npz files with an array under each input's name, or a `loader` that returns them as a dict.",
        )


def _refuse_inputs_that_texts_cannot_fill(asked: list[Asked], request: SettleContract) -> None:
    others = [each.source for each in asked if each.settings.front_end not in ("tokens", "state")]
    if "texts" in request.kinds and others:
        source = others[0]
        raise BuildError(
            f"{request.model} is given texts, which cannot fill its input {source.name!r} of shape {source.shape}.",
            f"If it takes a tokenizer's result, set its `role` under [models.{request.model}.feed.{source.name}]. "
            "If the dataset is meant as a list of files, correct its lines, since they name none.",
        )
