"""What a model's folder already holds for a plan."""

from collections.abc import Iterator

from msgspec import Struct

from evalspec.core.records import Answer, Costs, Origin, Turn, Usage
from evalspec.runner.plan import Plan
from evalspec.store.ledger import Ledger


class Payment(Struct, frozen=True, gc=False):
    """What one model was paid for one record. `name` tells it from all others in the folder."""

    name: tuple[object, ...]
    role: str
    usage: Usage
    origin: Origin | None


def request_keys(plan: Plan) -> Iterator[str]:
    return (key for question in plan.questions for key in question.requests)


def payments(plan: Plan, ledger: Ledger, *, before: float) -> Iterator[Payment]:
    """For the records from before a time that the plan would take up."""
    has_judges = len(plan.models) > plan.solver.asks
    for question in plan.questions:
        for key in question.requests:
            answer = ledger.answers.get(key)
            records: list[Answer | Turn] = [answer] if answer else []
            if answer is None or answer.error is not None:
                records += ledger.turns_of(key)
            elif has_judges and (grade := ledger.grades.get(answer.id + question.grade_key)) and grade.at < before:
                yield from _of_roles((answer.id, question.grade_key), grade.costs)
            for record in records:
                if record.at < before:
                    yield Payment((key, record.at), "model", record.usage, record.origin)
                    yield from _of_roles((key, record.at), record.others)


def origins(plan: Plan, ledger: Ledger, *, before: float) -> Iterator[tuple[str, Origin]]:
    """By role, who gave the stored replies that the plan may reuse. A class that asks freely may reuse any answer."""
    yield from ((paid.role, paid.origin) for paid in payments(plan, ledger, before=before) if paid.origin)
    for answer in map(ledger.answers.get, list(ledger.answers.index) if plan.asks_freely else ()):
        if answer and answer.origin and answer.at < before:
            yield "model", answer.origin


def _of_roles(name: tuple[object, ...], costs: Costs | None) -> list[Payment]:
    return [Payment((*name, role), role, cost.usage, cost.origin) for role, cost in costs.items()] if costs else []
