"""The formula for the time of a layer, and the fitting of its rates. It needs only the standard library."""
