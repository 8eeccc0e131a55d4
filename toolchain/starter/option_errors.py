"""Makes an import's errors name the options of `init`, where they would name the keys of a models.toml."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from toolchain.errors import BuildError

KEYS = "(shapes|inputs|outputs|size|tokenizer)"
# Each pattern with its replacement, in order.
REWORDINGS = (
    (rf"`{KEYS}` in models\.toml", r"--\1"),
    (rf"models\.toml: models\.\S+\.{KEYS} ", r"--\1 "),
    (r"^models\.toml names", "--inputs or --outputs names"),
    (r"Set shapes = \{ \"(.+?)\" = .*? \} under \[models\.NAME\]\..*", r"Give its shape, as in --shapes \1=1x32."),
    (r"Set size = .* under \[models\.NAME\.input\]", "Give --size WIDTHxHEIGHT"),
    (r", or the options of those names for `edgekiln init`", ""),
    (r"`size`, `shapes` and `window`", "`size` and `shapes`"),
    (r" Paths are relative to models\.toml\.", ""),
    (rf"`{KEYS}`", r"--\1"),
)


@contextmanager
def naming_options() -> Iterator[None]:
    """Rewords an error of its block. `init` builds by the steps of a project whose models.toml does not exist yet."""
    try:
        yield
    except BuildError as error:
        text = str(error)
        for pattern, replacement in REWORDINGS:
            text = re.sub(pattern, replacement, text)
        raise BuildError(text) from None
