"""models.toml, read into frozen, typed values."""
