"""Sorts samples into groups that are independent evidence, though rows of files may have files in common."""

from collections import Counter
from collections.abc import Mapping, Sequence

from toolchain.records.dataset import Sample

# A file in more of the rows than this, such as a prompt or an empty mask, is a setting and not a subject.
MOST_SHARE_OF_ROWS = 0.1
MOST_ROWS_OF_A_CHAIN = 2  # which have one frame, where each row is a frame and the next

Subjects = tuple[str, ...]  # the files that make a sample what it is, each by the SHA-256 of its original
Groups = tuple[str, ...]  # that a sample has files of. It is counted with the first


def groups_of(sets: Mapping[str, Sequence[Sample]], originals: Mapping[str, str]) -> dict[str, list[Groups]]:
    """Puts each file in one group, and returns for each set the groups of each sample's files.

    A sample that has no file in common with an earlier founder founds a group. So the groups count samples that have
    nothing in common, and a video's pairs of frames do not all become one group. `originals` maps copies of a picture
    to one SHA-256.
    """
    subjects = {use: _subjects(samples, originals) for use, samples in sets.items()}
    every = [files for listed in subjects.values() for files in listed]
    group_of: dict[str, str] = {}
    for files in every:
        if group_of.keys().isdisjoint(files):
            group_of |= dict.fromkeys(files, files[0])
    for files in every:
        group = next(group_of[file] for file in files if file in group_of)
        for file in files:
            group_of.setdefault(file, group)
    return {use: [tuple(group_of[file] for file in files) for files in listed] for use, listed in subjects.items()}


def _subjects(samples: Sequence[Sample], originals: Mapping[str, str]) -> list[Subjects]:
    """Returns each sample's files without the settings. That of the most varied column comes first."""
    rows = [tuple(originals.get(each.sha256, each.sha256) for each in sample.files) for sample in samples]
    different = set(rows)
    columns = list(zip(*different, strict=True))
    most_varied = max(range(len(columns)), key=lambda at: len(set(columns[at])))
    uses = Counter(file for row in different for file in set(row))
    most_uses = max(MOST_ROWS_OF_A_CHAIN, MOST_SHARE_OF_ROWS * len(different))

    subjects = []
    for row in rows:
        others = [file for at, file in enumerate(row) if at != most_varied and uses[file] <= most_uses]
        subjects.append((row[most_varied], *others))
    return subjects
