"""How far a model's stated confidence is from how often it is right."""

from collections import Counter
from collections.abc import Sequence
from math import fsum, sqrt

Pairs = Sequence[tuple[float, bool]]

ROWS_PER_BIN = 100
BANDS = 5


def calibration_error(pairs: Pairs, method: str) -> float | None:
    """The "rms" or "ece" error of (confidence from 0 to 1, right) pairs. None if there are none."""
    measure = {"rms": _root_mean_square, "ece": _expected_error}[method]
    return measure(pairs) if pairs else None


def _root_mean_square(pairs: Pairs) -> float:
    """Over bins of 100 rows in order of confidence. The last bin also takes the remainder."""
    stated = Counter(confidence for confidence, _ in pairs)
    earned = Counter(confidence for confidence, right in pairs if right)
    # Rows of equal confidence share their accuracy, or their order would matter where a bin ends among them.
    gaps = [confidence - earned[confidence] / stated[confidence] for confidence in sorted(stated.elements())]
    last = max(0, len(gaps) // ROWS_PER_BIN - 1) * ROWS_PER_BIN
    bins = [gaps[start : start + ROWS_PER_BIN] for start in range(0, last, ROWS_PER_BIN)] + [gaps[last:]]
    return sqrt(fsum(fsum(rows) ** 2 / len(rows) for rows in bins) / len(gaps))


def _expected_error(pairs: Pairs) -> float:
    """Over five bands of equal width. Each includes its lower edge, and the top one includes 1."""
    bands: list[list[float]] = [[] for _ in range(BANDS)]
    for confidence, right in pairs:
        bands[min(int(confidence * BANDS), BANDS - 1)].append(confidence - right)
    return fsum(abs(fsum(gaps)) for gaps in bands) / len(pairs)
