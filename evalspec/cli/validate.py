import argparse
import asyncio
import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from evalspec.cli import Exit
from evalspec.cli.arguments import add_shared, split_overrides
from evalspec.cli.output import say
from evalspec.core.records import Usage, estimate_tokens, text_of
from evalspec.report.formatting import counted, dollars
from evalspec.runner.plan import Plan
from evalspec.runner.probe import check_live
from evalspec.settings.agent import AgentSettings
from evalspec.spec.load import load_spec
from evalspec.support.errors import EvalspecError, log
from evalspec.support.secrets import redact
from evalspec.sweep.jobs import Job, jobs_of, plans

EXAMPLES = """\
  evalspec validate my.yaml
  evalspec validate gaia model=gpt-6-luna --live"""

# What is assumed of a reply when sampling.max_tokens does not say less.
_REPLY_TOKENS = 500
_VERDICT_TOKENS = 100
_ESTIMATE_FROM = 500


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="+", metavar="SPEC", help="specs or suites, then key=value overrides")
    parser.add_argument(
        "--live",
        action="store_true",
        help="also load the spec's code, send each endpoint one request, and try the judge and the environment",
    )
    add_shared(parser, "--reveal")


def main(args: argparse.Namespace) -> Exit:
    specs, overrides = split_overrides(args.words, "spec")
    code = Exit.COMPLETE
    gap = ""
    for spec in specs:
        try:
            jobs = jobs_of(spec, [overrides])
            for plan in plans(jobs, dry=not args.live or all(map(_tries_only_tasks, jobs))):
                say(gap + "\n".join(_describe(plan, args.reveal)))
                gap = "\n"
                if args.live and not asyncio.run(_passes_live(plan)):
                    code = Exit.BAD_INPUT
        except EvalspecError as error:
            log.error(str(error))
            code = Exit.BAD_INPUT
    return code


def _tries_only_tasks(job: Job) -> bool:
    """Whoever writes tasks for an environment can try them before choosing a model."""
    settings = load_spec(job.spec, job.overrides, member=job.member).settings
    return bool(settings.environment) and not settings.model.name


async def _passes_live(plan: Plan) -> bool:
    """It reports a failure and does not raise it, so that a suite's other members are tried too."""
    say()
    try:
        async with contextlib.aclosing(check_live(plan)) as results:
            async for result in results:
                say(result)
    except EvalspecError as error:
        log.error(str(error))
        return False
    return True


def _describe(plan: Plan, reveal: bool) -> Iterator[str]:
    settings = plan.settings
    demo = " Only its DEMO is checked, as no model is named." if plan.spec.demo else ""
    yield f"{plan.spec.path} is valid: {counted(len(plan.samples), 'sample')}, template {settings.template}.{demo}"
    if not settings.model.name:
        yield "It names no model, so run it with model=NAME."
    if disclosures := dict.fromkeys(_disclosures(plan)):
        yield "\nRunning it will:"
        yield from (f"  {redact(disclosure)}" for disclosure in disclosures)
    position, first = min(enumerate(plan.samples), key=lambda both: both[1].index)
    if settings.private and not reveal:
        yield "\nThe data is private. Add --reveal to see the first prompt."
    else:
        yield f"\nThe first prompt (id {first.id}):"
        roles = {"user": "user's private brief"} if settings.user else {}
        for message in plan.prompt(position).messages:
            yield f"[{roles.get(message['role'], message['role'])}] {text_of(message)}"
        yield from (f"[user, after the reply] {text_of(message)}" for message in plan.solver.follow_ups(first))
        yield from (f"[function] {json.dumps(tool, ensure_ascii=False)}" for tool in plan.prompt(position).tools)
        if first.ideal is not None:
            yield f"[ideal] {' OR '.join(first.ideals)}"
    if unattached := sum(bool(sample.unattached) for sample in plan.samples):
        yield f"\n{unattached:,} samples have an attachment that is missing or cannot be given to the model."
    yield "\nEstimate for a fresh run, at four bytes a token:"
    yield from _estimate(plan)


def _disclosures(plan: Plan) -> Iterator[str]:
    """All that a stranger's spec can do to the machine that runs it."""
    yield from plan.grader.resources.disclosures()
    yield from (model.provider.disclosure() for model in plan.models.values())
    yield from plan.solver.disclosures(plan.samples)
    yield from (f"read the environment variable {variable}" for variable in plan.spec.variables)


def _estimate(plan: Plan) -> Iterator[str]:
    some = plan.samples[:_ESTIMATE_FROM]
    reply = min(plan.spec.settings.sampling.get("max_tokens") or _REPLY_TOKENS, _REPLY_TOKENS)
    of_some: dict[str, Usage] = defaultdict(Usage)
    for position, sample in enumerate(some):
        opening = plan.solver.estimate(plan.prompt(position), reply)
        of_some["model"] += opening
        size = opening.input
        for message in plan.solver.follow_ups(sample):
            size += reply + estimate_tokens(text_of(message))
            of_some["model"] += Usage(1, size, reply)
        for role, text in plan.grader.resources.requests(sample):
            of_some[role] += Usage(1, estimate_tokens(text) + reply, _VERDICT_TOKENS)
    scale = len(plan.samples) * plan.settings.rollouts / len(some)
    for role, part in of_some.items():
        usage = Usage(round(scale * part.requests), round(scale * part.input), round(scale * part.output))
        if role in plan.models and plan.models[role].provider.is_batch:
            usage = replace(usage, batched=usage)
        price = plan.blank.provenance.roles[role].price
        cost = f", about {dollars(usage.usd(price))}" if price else ""
        yield (
            f"  {role}: {usage.requests:,} requests, {usage.input:,} tokens in, {usage.output:,} out at "
            f"{part.output // part.requests} a reply{cost}"
        )
    if (settings := plan.spec.settings).agent or settings.environment or settings.user:
        turns = (settings.agent or AgentSettings()).max_turns
        yield f"  That is the agent's first turn. It may take {turns}, each longer than the last."
        if settings.user:
            yield "  The simulated user's turns are paid for too."
