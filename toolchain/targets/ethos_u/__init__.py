"""Arm's Ethos-U55, U65 and U85, through Vela."""
