"""What Python 3.7, which Coral's Dev Board has, lacks for type hints."""

import sys

if sys.version_info >= (3, 8):
    from typing import Protocol, TypedDict
else:

    class Protocol:
        pass

    class TypedDict(dict):
        def __init_subclass__(cls, total=True):
            pass


__all__ = ["Protocol", "TypedDict"]
