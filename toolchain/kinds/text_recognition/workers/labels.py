from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.data.workers.labels.matching import Matcher
from toolchain.data.workers.labels.reading import read_texts
from toolchain.errors import BuildError


def read_transcriptions(given: Labelling) -> Found:
    """Reads each image's text: from PaddleOCR's list, or from any form that labels whole images."""
    files = [] if given.request.pattern else given.ending_in(".txt")
    lists = {file: texts for file in files if (texts := _from_list(given, file))}
    if not lists:
        return read_texts(given)
    texts = lists[given.the_one(list(lists))]
    given.check_encoding(texts.values())
    return Found(texts)


def _from_list(given: Labelling, file: str) -> dict[str, str]:
    """Reads PaddleOCR's list, which has a file's name, a tab, and then any text. That is not split or unquoted."""
    content, title = given.text(file)
    match = Matcher(given.names)
    texts: dict[str, str] = {}
    for number, line in enumerate(content.split("\n"), 1):
        written, tab, text = line.partition("\t")
        name = match(written.strip()) if tab else None
        if name and texts.setdefault(name, text) != text:
            raise BuildError(f"{title}, line {number}: {name} already has another text.", "Keep one of the two lines.")
    return texts
