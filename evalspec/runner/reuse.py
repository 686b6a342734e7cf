"""Refuses, before anything is paid, a run whose stored replies or whose servers may not be those of its models."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator

from evalspec.core.records import Origin
from evalspec.models.provider import RECEIPTS
from evalspec.runner import migrations
from evalspec.runner.flags import Flags
from evalspec.runner.plan import Plan
from evalspec.runner.source import Kind, Source
from evalspec.runner.stored import origins, request_keys
from evalspec.store.ledger import Ledger
from evalspec.support.jsonio import digest
from evalspec.support.secrets import redact

Sources = dict[str, Source]  # by role


async def sources_of(plan: Plan, flags: Flags) -> Sources:
    sources = {
        role: Source(model, plan.solver.tool_urls if role == "model" else (), reuse=flags.reuse)
        for role, model in plan.models.items()
    }
    await asyncio.gather(*(source.look() for source in sources.values()))
    return sources


async def model_refusals(plan: Plan, sources: Sources, flags: Flags) -> list[str]:
    """Those that hold whatever is stored."""
    problems = []
    if flags.has_minimum and plan.spec.demo:
        problems.append(f"--min: no model is named, so {plan.settings.name} would run its demo. Add model=NAME.")
    for source in sources.values():
        key = source.model.key
        if not source.is_trusted and (cause := source.wrong_name() or await _mixed_pool(plan, source, flags)):
            fix = f"Correct the name or the address. If it is meant, set {key}.label or add --reuse."
            problems.append(redact(f"{plan.spec.where(key)}: {source.title}: {cause}. {fix}"))
    return problems


async def _mixed_pool(plan: Plan, source: Source, flags: Flags) -> str | None:
    """The servers of a complete run are not asked."""
    if len(source.reports) > 1 and (flags.fresh or not migrations.is_complete(plan, plan.real_path.parent)):
        return await source.mixed_pool()
    return None


def stored_refusals(plan: Plan, sources: Sources, ledger: Ledger, flags: Flags) -> Iterator[str]:
    """An application's answers are left to `rounds`."""
    if ledger.answers.index or ledger.turns.index:
        yield from _doubts(plan, sources, ledger, flags)
    if not (own := sources.get("model")):
        return
    is_gated = flags.has_minimum and own.kind is Kind.SERVER and not own.is_trusted
    if is_gated and all((answer := ledger.reply(key)) and answer.at < flags.started for key in request_keys(plan)):
        yield refusal(plan, own, "are all that --min would test, since no answer would be new")
    if not own.model.provider.is_batch and (held := held_by_batches(plan)):
        unanswered = (key for key in request_keys(plan) if digest(key) in held and not ledger.reply(key))
        if any(unanswered):
            yield batch_refusal(plan, own)


async def outdated_refusals(plan: Plan, ledger: Ledger, flags: Flags) -> list[str]:
    """A label is the user's word on the model alone, so it does not lift these."""
    stored = (
        (sample, answer)
        for sample, question in zip(plan.samples, plan.questions, strict=True)
        for answer in filter(None, map(ledger.reply, question.requests))
    )
    fix = "Add --fresh to move them aside and ask again, or --reuse if the change does not matter."
    changes = [] if flags.reuse else await plan.solver.outdated(stored)
    return [f"{plan.path.parent}: {change} since these answers were stored. {fix}" for change in changes]


def refusal(plan: Plan, source: Source, doubt: str) -> str:
    key = source.model.key
    fresh = ", or --fresh to move them aside and ask again" if key == "model" else ""
    return redact(
        f"{plan.path.parent}: the stored replies of {source.title} {doubt}. "
        f"If it is the same model, add --reuse. If not, set {key}.label to keep the two apart{fresh}."
    )


def held_by_batches(plan: Plan) -> set[str]:
    """The digests of the keys of all requests that were submitted and are not yet collected."""
    if not (plan.real_path.parent / RECEIPTS).exists():
        return set()
    from evalspec.models.batches import Receipts  # slow to import

    return {id for receipt in Receipts(plan.real_path.parent).oldest_first() for id in receipt.ids}


def batch_refusal(plan: Plan, source: Source) -> str:
    return (
        f"{plan.path.parent / RECEIPTS}: a batch that is not yet collected holds requests of {source.title}, "
        f"which would be paid for again. Add {source.model.key}.batch=true to collect it, or delete this folder."
    )


def _doubts(plan: Plan, sources: Sources, ledger: Ledger, flags: Flags) -> Iterator[str]:
    by_role: dict[str, dict[Origin, None]] = defaultdict(dict)
    for role, origin in origins(plan, ledger, before=flags.started):
        if role in sources:
            by_role[role][origin] = None
    for role, stored in by_role.items():
        source = sources[role]
        if source.kind is Kind.APPLICATION and source.model.key == "model":
            continue
        source.stored_urls = [origin.url for origin in stored]
        if doubt := next(filter(None, map(source.doubt, stored)), None):
            yield refusal(plan, source, doubt)
