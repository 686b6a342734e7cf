"""A 95% interval for a paired difference that stays valid however often it is looked at.

Testing by betting (Waudby-Smith and Ramdas): a gambler bets on each question that the mean difference is above some
value. If it is not, the chance of ever multiplying the stake by 40 is at most 1 in 40. A second gambler bets on below.
"""

from collections import Counter
from collections.abc import Sequence
from math import exp, fsum, log, log1p
from typing import Literal

from evalspec.core.summary import Interval

# The stake is split evenly between these fixed shares to risk on each question.
# Bold ones find a wide gap soon, and timid ones find a narrow gap in the end.
BETS = (0.9, 0.7, 0.5, 0.3, 0.15, 0.07, 0.03, 0.01)
LOG_GOAL = log(40 * len(BETS))
HALVINGS = 30


class ConfidenceSequence:
    """Takes differences from -1 to 1, B minus A, in an order chosen before any was seen."""

    def __init__(self) -> None:
        self.decision: Literal["better", "worse"] | None = None
        self._above = _Gambler()
        self._below = _Gambler()

    def add(self, low: float, high: float) -> None:
        """Take one question's worst and best case, which are equal unless a grade is missing.

        After a decision nothing changes, so that the interval remains the one that decided.
        """
        if self.decision:
            return
        self._above.bet(low)
        self._below.bet(-high)
        if self._above.won:
            self.decision = "better"
        elif self._below.won:
            self.decision = "worse"

    def interval(self) -> Interval:
        """The mean differences not ruled out. It excludes 0 exactly when there is a decision."""
        return self._above.lower_bound(), -self._below.lower_bound()


class _Gambler:
    """Bets that the mean is above 0, and can replay the same bets against any other value."""

    def __init__(self) -> None:
        self.won = False
        self._seen: Counter[float] = Counter()
        self._log_wealth = [0.0] * len(BETS)

    def bet(self, value: float) -> None:
        self._seen[value] += 1
        if value:
            self._log_wealth = [held + log1p(bet * value) for held, bet in zip(self._log_wealth, BETS, strict=True)]
            self.won = _reaches_goal(self._log_wealth)

    def lower_bound(self) -> float:
        """Wealth falls as the value bet against rises, so bisection finds the highest one ruled out."""
        low, high = (0.0, 1.0) if self.won else (-1.0, 0.0)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if self._rules_out(middle) else (low, middle)
        return high if self.won else low

    def _rules_out(self, mean: float) -> bool:
        returns = [((value - mean) / (1 + mean), count) for value, count in self._seen.items()]
        return _reaches_goal([fsum(count * log1p(bet * gain) for gain, count in returns) for bet in BETS])


def _reaches_goal(log_wealth: Sequence[float]) -> bool:
    # The first test keeps exp from overflowing.
    return max(log_wealth) >= LOG_GOAL or sum(map(exp, log_wealth)) >= exp(LOG_GOAL)
