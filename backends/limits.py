"""Limits on the size of a network."""

MAX_NEURON_COUNT = 1_000_000
MAX_MATRIX_SIZE = 50_000_000  # Elements in any one matrix.


def check_limit(name: str, value: float, limit: float, low: float = 1) -> None:
    if not low <= value <= limit:
        raise ValueError(f"{name} must be between {low:,} and the limit of {limit:,}, got {value:,}")
