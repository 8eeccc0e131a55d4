"""The licence that a hub states for a model."""

from huggingface_hub import HfApi


def hub_licence(repository: str, revision: str | None) -> str | None:
    try:
        card = HfApi().model_info(repository, revision=revision, timeout=60).card_data
    except Exception:  # the files are here, and a release says when it knows no licence
        return None
    name = card and card.get("license_name" if card.get("license") == "other" else "license")
    return name if isinstance(name, str) and name != "unknown" else None
