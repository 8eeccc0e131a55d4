"""What models.toml says of how an input is fed."""

from toolchain.records.codec import Record
from toolchain.records.contract import FrontEndName
from toolchain.records.sound import SoundSettings
from toolchain.records.source import Preprocessing
from toolchain.records.state import State
from toolchain.records.tokens import Tokens


class FeedSettings(Record, kw_only=True):
    """One table of [models.X.feed]. Of its last fields, only that of its front end is set."""

    front_end: FrontEndName
    column: str | None = None
    picture: Preprocessing | None = None
    sound: SoundSettings | None = None
    state: State | None = None
    tokens: Tokens | None = None
    length: int | None = None  # in tokens
