"""What is written where no trial can run: for a model with several inputs, or for samples that are arrays."""

from toolchain.config.presets import PRESETS
from toolchain.kinds.base import installed_kinds
from toolchain.records.source import Preprocessing, Signature
from toolchain.starter.guesses import guess_decoder, guess_preset
from toolchain.starter.requests import Basis, Finding, Findings


def untried_findings(model: Signature, task: str, *, has_pixels: bool) -> Findings:
    """Takes what the model states, and guesses the rest."""
    kind = installed_kinds()[task]
    stated = (model.noted.preprocessing or Preprocessing()) | model.preprocessing
    decoder = guess_decoder(model, kind)
    preset = guess_preset(model, kind, decoder)
    settled = {"decoder": Finding(chosen=decoder, basis="untried")} if decoder else {}
    preprocessing = None
    if model.image and has_pixels and not (stated.resize and stated.normalises):
        is_gray = model.image.shape[1] == 1
        preprocessing = Preprocessing(color="rgb", resize="stretch") | PRESETS[preset] | stated
        if is_gray:
            preprocessing |= Preprocessing(color="gray")
        framing: Basis = "model" if stated.resize else "untried"
        if stated.normalises:
            settled["scale"] = Finding(chosen="its own", basis="model")
        else:
            settled["scale"] = Finding(chosen=preset, basis="untried")
        settled["color"] = Finding(chosen=str(preprocessing.color), basis="model" if is_gray else framing)
        settled["resize"] = Finding(chosen=str(preprocessing.resize), basis=framing)
    return Findings(
        task=task,
        task_basis="model" if task == model.task else "guess",
        decoder=decoder,
        preprocessing=preprocessing,
        settled=settled,
    )
