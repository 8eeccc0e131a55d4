"""The table of an input that is fed sound."""

from typing import ClassVar

from pydantic import Field

from toolchain.config.front_ends.base import FromSamples
from toolchain.config.section import Count
from toolchain.records.feed import FeedSettings
from toolchain.records.sound import Sound


class SoundTable(FromSamples):
    FEEDS: ClassVar[str] = "sound"
    MARKS: ClassVar[frozenset[str]] = frozenset({"rate", "window", "hop"})

    rate: Count = Field(description="The samples in a second that the model takes.")
    window: Count = Field(description="The samples that one run of the model takes.")
    hop: Count | None = Field(None, description="The samples from one window's start to the next. `window` unless set.")

    def settings(self) -> FeedSettings:
        sound = Sound(rate=self.rate, window=self.window, hop=self.hop or self.window)
        return FeedSettings(front_end="sound", column=self.column, sound=sound)
