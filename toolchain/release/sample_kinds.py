"""Which kinds of file feed a model."""

from toolchain.data.columns import inputs_by_file, places_of
from toolchain.errors import BuildError
from toolchain.records.contract import Contract, FrontEndName
from toolchain.records.dataset import ARRAY_KINDS, DatasetIndex

# The kinds of file that each front end reads, with the usual one first.
READ_BY: dict[FrontEndName, tuple[str, ...]] = {
    "picture": ("images", *ARRAY_KINDS),
    "sound": ("sounds",),
    "tokens": ("texts", *ARRAY_KINDS),
    "array": ARRAY_KINDS,
}


def picture_kinds(index: DatasetIndex, contract: Contract) -> set[str]:
    """Returns the kinds of those of a dataset's files that feed a model's pictures."""
    kinds = _kind_by_input(index, contract)
    return {kinds[each.name] for each in contract.inputs if each.picture}


def refuse_other_kind(index: DatasetIndex, contract: Contract, *, model: str, title: str) -> None:
    """Refuses samples that a model cannot be fed. `title` names them."""
    fed = [first for first, *_ in inputs_by_file(contract.given_inputs)]
    if len(fed) > 1 and index.kind not in ("rows", *ARRAY_KINDS):
        names = [each.name for each in fed]
        raise BuildError(
            f"{model} takes {len(fed)} files for each sample ({', '.join(names)}), and {title} has one.",
            f"Name them in that order, or as in {names[0]}=FILE, or name a list with a sample in each line.",
        )
    kinds = _kind_by_input(index, contract)
    for each in fed:
        wanted = READ_BY[each.front_end]
        if kinds[each.name] not in wanted:
            raise BuildError(f"The input {each.name!r} of {model} takes {wanted[0]}, and not {kinds[each.name]}.")


def _kind_by_input(index: DatasetIndex, contract: Contract) -> dict[str, str]:
    kinds = [each.kind for each in index.columns] if index.columns else [index.kind]
    return {name: kinds[place] for name, place in places_of(contract.given_inputs, index.columns).items()}
