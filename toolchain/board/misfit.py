"""The error by which a decoder refuses. This imports no numpy, since a build also checks shapes while it plans."""


class MisfitError(ValueError):
    """A decoder's refusal to read some outputs. Its arguments are the reason, and perhaps a cure."""
