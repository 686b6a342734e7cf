"""A spec's budgets, and what the jobs of a command have spent of them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from evalspec.core.records import Price, Usage
from evalspec.report.formatting import dollars
from evalspec.runner.plan import Plan
from evalspec.runner.stored import payments
from evalspec.spec.load import Spec
from evalspec.store.ledger import Ledger

Unit = Literal["tokens", "usd"]


class Budget(Struct, frozen=True):
    """Jobs that have equal budgets share it. `scope` says where it was set, and for whom."""

    scope: str
    unit: Unit
    most: float

    def cost(self, usage: Usage, price: Price | None) -> float:
        if self.unit == "tokens":
            return usage.input + usage.output + usage.estimated
        return usage.billed or (usage.usd(price) if price else 0)

    def reason_to_stop(self, spent: float) -> str:
        amounts = f"{dollars(spent)} of {dollars(self.most)}"
        if self.unit == "tokens":
            amounts = f"{spent:,.0f} of {self.most:,.0f} tokens"
        return f"The budget is spent: {amounts}. Raise budget.{self.unit} to continue."


def budgets_of(spec: Spec, member: int = 0) -> list[Budget]:
    """A suite's budget covers all its members, and one that `member` has for itself covers that one as well.

    An override replaces both.
    """
    found: dict[tuple[str, Unit], float] = {}
    unit: Unit
    for unit in ("tokens", "usd"):
        key = ("budget", unit)
        if not (final := spec.layer.get(key)):
            continue
        if spec.member is None or spec.layer.place(key).override:
            found["", unit] = final
            continue
        for layer in spec.sources:
            if most := layer.get(key):
                place = layer.place(key)
                scope = place.text if place in spec.member.shared else f"member {member}"
                found[scope, unit] = most if isinstance(most, int | float) else final
    return [Budget(scope, unit, most) for (scope, unit), most in found.items()]


class Spending:
    """A record that several jobs use was paid for once, and counts once."""

    def __init__(self, started: float) -> None:
        self.spent: dict[Budget, float] = defaultdict(float)
        self._started = started
        self._counted: dict[Budget, set[object]] = defaultdict(set)

    def count_earlier(self, plan: Plan, ledger: Ledger, budgets: Iterable[Budget]) -> None:
        """Adds what earlier commands paid for the plan's records."""
        roles, folder = plan.blank.provenance.roles, plan.path.parent.name
        for budget in budgets:
            counted = self._counted[budget]
            for payment in payments(plan, ledger, before=self._started):
                name = folder, payment.name
                if payment.role in roles and name not in counted:
                    counted.add(name)
                    self.spent[budget] += budget.cost(payment.usage, roles[payment.role].price)
