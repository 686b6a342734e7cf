"""The cases that one run passed and another does not, each by itself and with no statistics."""

from msgspec import Struct

from evalspec.core.records import HIDDEN, Question
from evalspec.results.pairing import in_data_order, pair
from evalspec.store.run import Result, StoredRun
from evalspec.support.containers import grouped

# None where some rollout has no verdict, and none has failed.
Passed = bool | None


class BrokenCheck(Struct):
    name: str
    reason: str


class BrokenCase(Struct):
    """`reason` is empty where `checks` say why."""

    id: str
    reason: str
    checks: list[BrokenCheck]


class Regressions(Struct):
    """`undecided` are the ids of the cases in which something does not pass in B, and has no verdict in A."""

    broken: list[BrokenCase]
    undecided: list[str]


def regressions(a: StoredRun, b: StoredRun | None) -> Regressions:
    """In the order of A's data. To pass, a case or a check must do so in every rollout.

    `b` is None where a suite lacks this benchmark.
    """
    partners = {x.id: y for x, y in pair(a, b)} if b else {}
    is_private = a.private or bool(b and b.private)
    found = Regressions([], [])
    for question in in_data_order(a):
        partner = partners.pop(question.id, None)
        before, after = a.rollouts(question), b.rollouts(partner) if b and partner else []
        if case := _broken(partner or question, before, after):
            found.broken.append(_concealed(case, a.settings.template) if is_private and partner else case)
        elif partner and _is_undecided(before, after):
            found.undecided.append(partner.id)
    for run in filter(None, (a, b)):
        run.ledger.close_readers()
    return found


def _broken(question: Question, before: list[Result], after: list[Result]) -> BrokenCase | None:
    passed = [name for name, verdict in _checks(before).items() if verdict]
    if not passed and not _case(before):
        return None
    if not after:
        return BrokenCase(question.id, "B lacks this case", [])
    if unanswered := next((result for result in after if not result.grade or result.grade.pending), None):
        return BrokenCase(question.id, _why(unanswered), [])
    now = _checks(after)
    if checks := [BrokenCheck(name, _why_check(name, after)) for name in passed if not now.get(name)]:
        return BrokenCase(question.id, "", checks)
    if _case(before) and not _case(after):
        return BrokenCase(question.id, _why(next(result for result in after if not result.correct)), [])
    return None


def _is_undecided(before: list[Result], after: list[Result]) -> bool:
    if _case(before) is None and not _checks(before):
        return not _case(after)
    now = _checks(after)
    return any(verdict is None and not now.get(name) for name, verdict in _checks(before).items())


def _case(rollouts: list[Result]) -> Passed:
    return _in_all([result.correct for result in rollouts])


def _checks(rollouts: list[Result]) -> dict[str, Passed]:
    each = [result.grade.parts or [] if result.grade else [] for result in rollouts]
    by_name = grouped((part for parts in each for part in parts), lambda part: part.name)
    unknown: list[Passed] = [] if all(each) else [None]
    return {name: _in_all([part.correct for part in own] + unknown) for name, own in by_name.items()}


def _in_all(verdicts: list[Passed]) -> Passed:
    return False if False in verdicts else None if None in verdicts else True


def _why(result: Result) -> str:
    if result.answer and result.answer.error is not None:
        return f"no answer: {result.answer.error}"
    if not result.grade or result.grade.pending:
        return "the run stopped before this case"
    return f"no verdict: {result.grade.reason}" if result.correct is None else result.grade.reason or "it is wrong"


def _why_check(name: str, rollouts: list[Result]) -> str:
    parts = (part for result in rollouts if result.grade for part in result.grade.parts or ())
    part = next((part for part in parts if part.name == name and not part.correct), None)
    if part is None:
        return "it was not checked"
    return f"no verdict: {part.reason}" if part.correct is None else part.reason or "it did not pass"


def _concealed(case: BrokenCase, template: str | None) -> BrokenCase:
    """The spec names the parts of `checks`. Those of another template, such as criteria, are text of the row."""
    checks = [BrokenCheck(check.name if template == "checks" else HIDDEN, HIDDEN) for check in case.checks]
    return BrokenCase(case.id, case.reason and HIDDEN, checks)
