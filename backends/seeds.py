"""Derivation of independent seeds."""

import hashlib

import nengo
import numpy as np

from nengo_rl.backends.kernel import MAX_SEED


def derive_seed(*keys: int | str) -> int:
    """Return a seed below 2**31 that depends on `keys` only."""
    digest = hashlib.blake2b("/".join(map(str, keys)).encode(), digest_size=4).digest()
    return int.from_bytes(digest) & MAX_SEED


def resolve_seed(seed: int | None) -> int:
    """Return `seed`, or one derived from the nearest enclosing seeded Network, or a random one.

    Call this before the new Network is added to its parent.
    """
    if seed is not None:
        return seed
    path: list[int] = []
    for network in reversed(nengo.Network.context):
        path.append(len(network.networks))
        if network.seed is not None:
            return derive_seed(network.seed, *path)
    return int(np.random.default_rng().integers(MAX_SEED))
