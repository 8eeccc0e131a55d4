"""Small models with state, and recordings for them."""

import numpy as np

from kit import models

WIDTH = 8
FRAME = [1, WIDTH]


def integrator(keeping=0.98):
    """A leaky sum of its frames. Its state moves slowly, so what int8 rounds away in a step adds up."""
    random = np.random.default_rng(0)
    nodes = [
        ("Gemm", "frame into", "heard"),
        ("Mul", "state keeping", "kept"),
        ("Add", "kept heard", "next_state"),
        ("Gemm", "next_state out", "level"),
    ]
    constants = {
        "into": random.normal(size=(WIDTH, WIDTH)) / 10,
        "keeping": [keeping],
        "out": random.normal(size=(WIDTH, 3)),
    }
    return models.graph(nodes, {"frame": FRAME, "state": FRAME}, {"next_state": FRAME, "level": [1, 3]}, constants)


def recordings(count, steps, seed=0):
    """Frames that drift slowly, as an array of recordings, steps and values."""
    random = np.random.default_rng(seed)
    drift = random.normal(size=(count, 1, WIDTH)) * np.cos(np.linspace(0, 3, steps))[:, None]
    return (drift + random.normal(size=(count, steps, WIDTH)) / 3).astype(np.float32)


def by_hand(run, recording, state=0.0):
    """Gives `level` at each step, from a function of a frame and a state that gives the next state and the level."""
    state = np.full(FRAME, state, np.float32)
    levels = []
    for frame in recording:
        state, level = run(frame[None], state)
        levels.append(level)
    return np.array(levels)
