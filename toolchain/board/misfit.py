"""How a decoder refuses. This imports no numpy, since a build also holds shapes against decoders while it plans."""


class MisfitError(ValueError):
    """Why the outputs cannot be read, and perhaps a cure."""
