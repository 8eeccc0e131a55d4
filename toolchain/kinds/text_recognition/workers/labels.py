from toolchain.data.workers.labels.labelling import Found, Labelling
from toolchain.data.workers.labels.matching import Matcher
from toolchain.data.workers.labels.reading import read_texts


def read_transcriptions(given: Labelling) -> Found:
    """PaddleOCR's list has a file's name, a tab, and then any text, which is not to be split or unquoted."""
    match, lists = Matcher(given.names), {}
    for file in () if given.request.pattern else given.ending_in(".txt"):
        rows = (line.partition("\t") for line in given.text(file)[0].split("\n"))
        if texts := {name: text for written, tab, text in rows if tab and (name := match(written.strip()))}:
            lists[file] = texts
    return Found(lists[given.the_one(list(lists))]) if lists else read_texts(given)
