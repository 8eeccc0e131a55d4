"""A bundle has what a user's decoder needs, and nothing of the data of a metric in the same module."""

import numpy as np
import pytest

from kit.bundles import laid_out
from toolchain.board.decoding import Settings
from toolchain.data.usercode import code_files
from toolchain.errors import BuildError
from toolchain.kinds.base import reading_of
from toolchain.records.files import EvalFiles
from toolchain.release.requests import SettleDecoding
from toolchain.release.workers.own_code import shipped_code

DATA = {"anchors/0.txt": "2", "secret/0.txt": "1", "secret/patient.txt": "1"}
HEAD = 'import glob\nimport numpy as np\nDATA_FILES = ["anchors/*.txt", "secret/0.txt", "secret/patient.txt"]\n'
DECODE = "def decode(outputs, width, height):\n    name = 'y'\n    return outputs[name] * {}\n"
SCORE = "def score(outputs, reference, label):\n    return decode(outputs, 1, 1).sum() * {}\n"


@pytest.fixture
def shipped(out):
    def choose(metric="mine:score", **modules):
        texts = DATA | {f"{name}.py": text for name, text in modules.items()}
        root = laid_out({name: text.encode() for name, text in texts.items()}, out / "project")
        request = SettleDecoding(
            data=EvalFiles(),
            reading=reading_of("generic"),
            answers=None,
            decoder_code=code_files(root, "mine:decode"),
            private_functions=[metric],
            private_code=code_files(root, metric),
        )
        code = shipped_code("mine:decode", request, references=[{"y": np.ones(3)}], size=(4, 4), settings=Settings())
        return {name: code.rewritten.get(name, texts[name]) for name in code.files}

    return choose


@pytest.mark.parametrize(
    "module",
    [
        DECODE.format("np.loadtxt(f'anchors/{0}.txt')") + SCORE.format("np.loadtxt('secret/patient.txt')"),
        "A = np.loadtxt('anchors/0.txt')\nT = np.loadtxt('secret/0.txt')\n" + DECODE.format("A") + SCORE.format("T"),
        "A = {}\nT = {}\nfor name in glob.glob('anchors/*'):\n    A[0] = np.loadtxt(name)\n"
        "for name in glob.glob('secret/*'):\n    T[name] = np.loadtxt(name)\n"
        + DECODE.format("A[0]")
        + SCORE.format("len(T)"),
        "import cv2\n" + DECODE.format("(cv2.imread('anchors/0.txt') is None)") + SCORE.format(1),
    ],
    ids=["in the functions", "at import", "in loops", "unseen"],
)
def test_only_the_decoders_files_and_statements_are_shipped(shipped, module):
    files = shipped(mine=HEAD + module)
    assert list(files) == ["anchors/0.txt", "mine.py"]
    assert "secret" not in files["mine.py"] and "def score" not in files["mine.py"]
    assert files["mine.py"].split("\n").index("def decode(outputs, width, height):") == (HEAD + module).split(
        "\n"
    ).index("def decode(outputs, width, height):")


def test_a_shared_helper_is_cut_down_too(shipped):
    helper = HEAD + "def anchors():\n    return np.loadtxt('anchors/0.txt')\nTRUTH = np.loadtxt('secret/0.txt')\n"
    decoder = "import helper\n" + DECODE.format("helper.anchors()")
    files = shipped(
        "judge:score", mine=decoder, helper=helper, judge="from helper import TRUTH\n" + SCORE.format("TRUTH")
    )
    assert list(files) == ["anchors/0.txt", "helper.py", "mine.py"]
    assert files["mine.py"] == decoder and "secret" not in files["helper.py"]


def test_a_decoder_with_a_module_of_its_own_is_shipped_whole(shipped):
    decoder = 'DATA_FILES = ["anchors"]  # for later\n' + DECODE.format(1)
    files = shipped("judge:score", mine=decoder, judge='DATA_FILES = ["secret"]\n' + SCORE.format(1))
    assert files == {"anchors/0.txt": "2", "mine.py": decoder}


@pytest.mark.parametrize(
    "module",
    [
        "T = {n: np.loadtxt(n) for n in glob.glob('*/*.txt')}\n" + DECODE.format("len(T)") + SCORE.format("len(T)"),
        DECODE.format("np.loadtxt(glob.glob(DATA_FILES[0])[0])") + SCORE.format(1),
        "def setup():\n    global A\n    A = 1\nsetup()\n" + DECODE.format("A") + SCORE.format(1),
    ],
    ids=["read for both", "named in the list", "not to be parted"],
)
def test_where_it_is_not_clear_whose_a_file_is_the_build_asks(shipped, module):
    with pytest.raises(BuildError, match="a module of its own"):
        shipped(mine=HEAD + module)
