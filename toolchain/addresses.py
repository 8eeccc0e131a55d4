"""Takes the secrets out of addresses: a user, a password and a query may each be one."""

import re

CREDENTIALS = re.compile(
    r"""(?<=://)(?!\[)(
        [^/?]*@                             # a user, with or without a password
      | [^/:?]*:(?![0-9]*([/?]|$)).*@       # a password that holds a character which should have been escaped
    )""",
    re.VERBOSE | re.DOTALL,
)
# The query of a keras:// address is its arguments. Punctuation at the end belongs to the sentence.
ADDRESS_IN_TEXT = re.compile(r"""\b(?!keras:)\w+://\S*[^\s.,;:'"`)\]]""")


def without_secrets(address: str) -> str:
    """Returns an address as it may be shown and stored: without its user, password and query."""
    return CREDENTIALS.sub("", address, count=1).partition("?")[0]


def without_secrets_in(text: str) -> str:
    """Returns a text from elsewhere, such as a library's error, with every address in it made safe to show."""
    return ADDRESS_IN_TEXT.sub(lambda found: without_secrets(found[0]), text)
