"""The tables of [models.X.feed.INPUT], one module for each front end."""
