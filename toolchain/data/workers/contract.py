"""Settles the input contract from the model, its source's own preprocessing, and models.toml."""

import shutil
from dataclasses import replace
from pathlib import Path

from toolchain.data.columns import Wanting, assign
from toolchain.data.requests import SettleContract
from toolchain.data.workers import contract_checks as checks
from toolchain.data.workers.front_ends import tokens
from toolchain.data.workers.front_ends.base import Asked
from toolchain.data.workers.front_ends.choice import FRONT_ENDS
from toolchain.data.workers.host_spectrogram import with_network_inputs
from toolchain.data.workers.picture_settings import brought_by_source
from toolchain.records.contract import Contract, Input
from toolchain.records.dataset import SampleKind
from toolchain.records.feed import FeedSettings
from toolchain.records.files import SPECTROGRAM
from toolchain.records.sound import SoundSettings
from toolchain.records.source import Signature, SourceInput
from toolchain.records.tokens import TOKENIZER
from toolchain.sources.shapes import plain

Places = dict[str, dict[str, int]]  # for each dataset of rows, the column that feeds each input


def settle_contract(out: Path, request: SettleContract) -> str:
    signature = Signature.read(request.signature)
    checks.refuse_unknown_inputs(signature, request)
    places = _places(signature, request)
    asked = [_asked(each, signature, places, request) for each in signature.inputs]
    checks.refuse_too_few_files(asked, request)
    for each in asked:
        if each.settings.front_end != "state":
            checks.refuse_unfit_files(each, _kinds_for(each.source, places, request))
    checks.refuse_idle_input_table(asked, request)
    checks.refuse_other_leading_picture(asked, places, request)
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
    summary = [_described(each, places, request) for each in inputs]
    if request.decoder:
        summary.append(f"decoder {request.decoder}")
    return "; ".join(summary)


def _places(signature: Signature, request: SettleContract) -> Places:
    wanting = []
    for source in signature.inputs:
        settings = _stated_settings(source, signature, request) or FeedSettings(front_end="array")
        wanting.append(Wanting(name=source.name, front_end=settings.front_end, column=settings.column))
    return {name: assign(wanting, columns, f"The dataset {name!r}") for name, columns in request.columns.items()}


def _kinds_for(source: SourceInput, places: Places, request: SettleContract) -> list[SampleKind]:
    """Returns the kinds of file that the model's datasets have for an input."""
    kinds = list(request.kinds)
    for dataset, columns in request.columns.items():
        if source.name in places[dataset]:
            kinds.append(columns[places[dataset][source.name]].kind)
    return kinds


def _asked(source: SourceInput, signature: Signature, places: Places, request: SettleContract) -> Asked:
    written = _name_under_feed(source, request)
    table = f"models.{request.model}.feed.{written}" if written else f"models.{request.model}.input"
    settings = _stated_settings(source, signature, request)
    if settings is None and _is_picture(source, _kinds_for(source, places, request), signature, request):
        settings = FeedSettings(front_end="picture", picture=request.chosen)
    settings = settings or FeedSettings(front_end="array")
    return Asked(source=source, settings=settings, table=table, signature=signature, request=request)


def _name_under_feed(source: SourceInput, request: SettleContract) -> str | None:
    return next((name for name in request.feed if plain(name) == plain(source.name)), None)


def _stated_settings(source: SourceInput, signature: Signature, request: SettleContract) -> FeedSettings | None:
    """Returns an input's table, or else the front end that the model itself shows it to have."""
    if written := _name_under_feed(source, request):
        return _over_own_sound(request.feed[written], signature)
    if source.state:
        return FeedSettings(front_end="state", state=source.state)
    if of_a_text := tokens.default_settings(source, signature, request):
        return of_a_text
    if signature.sound and not request.is_given("arrays"):
        return FeedSettings(front_end="sound", sound=signature.sound)
    return None


def _over_own_sound(written: FeedSettings, signature: Signature) -> FeedSettings:
    """Keeps what the source says of its sound, as far as a table is silent about it."""
    if not (written.sound and signature.sound):
        return written
    return replace(written, sound=SoundSettings.from_json(signature.sound.to_json() | written.sound.to_json()))


def _is_picture(source: SourceInput, kinds: list[SampleKind], signature: Signature, request: SettleContract) -> bool:
    """Tells whether an input with no table is fed pictures. Its four axes alone do not make it one."""
    if not source.is_image:
        return False
    if "images" in kinds or "pixel arrays" in kinds:
        return True
    if "arrays" not in kinds or request.is_given("images"):  # what `input` or the source says is for those images
        return False
    # A quantized source has a scale for its bytes whatever they stand for, such as a spectrogram's one channel.
    brought = brought_by_source(source, signature)
    has_only_a_scale = brought == source.pixels and source.shape[1] == 1
    return bool(request.chosen) or (bool(brought) and not has_only_a_scale)


def _described(spec: Input, places: Places, request: SettleContract) -> str:
    """Says how an input is fed, and from which column of the first dataset that has rows."""
    text = FRONT_ENDS[spec.front_end].describe(spec)
    dataset = next(iter(places), None)
    if dataset is None or spec.name not in places[dataset]:
        return text
    place = places[dataset][spec.name]
    column = request.columns[dataset][place].name or f"column {place + 1}"
    if not text.startswith(spec.name):
        text = f"{spec.name}, {text}"
    return text if column == spec.name else f"{column} as {text}"
