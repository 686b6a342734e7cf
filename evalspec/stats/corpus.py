"""Corpus chrF and BLEU, from the sums of the n-gram counts that each grade keeps.

sacrebleu scores such counts only through a private method, which its own significance tests use.
"""

import functools
from collections.abc import Sequence
from typing import Any

from evalspec.stats.metrics import BOOTSTRAP_DRAWS, Measure, Pooled, counted, sums_by_cluster
from evalspec.support.errors import require

# To call numpy for each draw would take longer than to draw a small group.
_DRAWS_AT_ONCE = 50


class CorpusScore(Pooled):
    def __init__(self, name: str) -> None:
        super().__init__(counted(name), functools.partial(score_of_counts, name))

    def resampled(self, measures: Sequence[Measure]) -> list[float | None]:
        """With numpy, which sacrebleu brings, since chrF has 18 sums for each draw."""
        numpy = require("numpy", "translation")
        counts = numpy.array(sums_by_cluster(measures), dtype=float)
        rng = numpy.random.RandomState(0)  # unlike numpy's newer generators, it draws alike in every version
        size, sums = len(counts), []
        for _ in range(BOOTSTRAP_DRAWS // _DRAWS_AT_ONCE):
            times = [numpy.bincount(drawn, minlength=size) for drawn in rng.randint(size, size=(_DRAWS_AT_ONCE, size))]
            sums += (numpy.array(times) @ counts).tolist()
        return list(map(self._combine, sums))


def score_of_counts(name: str, counts: list[float]) -> float:
    """The "chrf" or "bleu" score, from 0 to 1."""
    percent: float = _scorer(name)._compute_score_from_stats(counts).score
    return min(1.0, percent / 100)  # a perfect BLEU comes out just over 100


@functools.cache
def _scorer(name: str) -> Any:
    sacrebleu = require("sacrebleu", "translation")
    return sacrebleu.CHRF() if name == "chrf" else sacrebleu.BLEU(tokenize="none")  # the counts are of tokens already
