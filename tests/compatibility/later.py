"""A user's class with settings, as written for release 2.0. Frozen runs hold its digest."""

from pathlib import Path

from evalspec import Eval


class Near(Eval):
    tolerance: float = 0
    reuse_grades = True

    def grade(self, sample, answer):
        with Path("paid.txt").open("a") as file:
            file.write("Near\n")
        gap = abs(int(answer.text) - int(sample.ideal))
        self.recorder.record(gap=gap)
        return gap < self.tolerance
