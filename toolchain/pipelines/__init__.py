"""Models that are joined by crops: their calibration on those crops, and the gate of the whole."""
