import argparse
import shlex

from evalspec.cli import Exit
from evalspec.cli.arguments import add_shared
from evalspec.cli.output import exit_code, say, say_how_to_continue, say_summary
from evalspec.compiler import compile_spec
from evalspec.core.summary import Status
from evalspec.report.notes import nothing_new
from evalspec.report.trackers import Finished, track
from evalspec.runner.engine import execute_now
from evalspec.runner.flags import Flags
from evalspec.runner.plan import Plan
from evalspec.runner.rounds import needs_reuse
from evalspec.spec.suite import members_of
from evalspec.store.folder import rounds
from evalspec.store.run import StoredRun, open_run
from evalspec.support.errors import EvalspecError, log
from evalspec.support.terminal import stdout_kept_clear

EXAMPLES = """\
  evalspec run trivia
  evalspec run gsm8k model=gpt-6-luna limit=100
  evalspec run my.yaml model=qwen model.base_url=http://127.0.0.1:8000/v1
  evalspec run my.yaml -m model=gpt-6-luna,gpt-6-sol few_shot=0,5
  evalspec run release.yaml -m model=a,b,c"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="a spec or suite file, or the name of a shipped one")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="overrides of the spec's keys")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values, with Hydra")
    parser.add_argument("--fresh", action="store_true", help="move the earlier answers aside and ask again")
    parser.add_argument("--against", metavar="RUN", help="stop as soon as this run is known to differ from RUN")
    add_shared(parser, "--reuse", "--min", "--json")


def main(args: argparse.Namespace) -> Exit:
    flags = flags_of(args)
    if args.multirun or members_of(args.spec):
        if args.against:
            raise EvalspecError("--against follows one run, not a sweep or a suite. Remove it, or name one run.")
        from evalspec.cli.multirun import multirun

        return multirun(args, flags)
    baseline = open_run(args.against) if args.against else None
    with stdout_kept_clear():
        plan = compile_spec(args.spec, args.overrides)
    if args.fresh and baseline and baseline.path.parent.resolve() in rounds(plan.path.parent.resolve()).values():
        raise EvalspecError(f"--fresh would move {args.against} aside. Give the new run its own model.label instead.")
    code = carry_out(plan, args, flags, baseline)
    if plan.spec.demo:
        tell = log.info if args.json else say
        tell("\nDEMO: no model was named, so the small embedded model answered. This is no score on the benchmark.")
        if "judge" in plan.models and not plan.models["judge"].provider.is_remote:
            tell("The embedded model was the judge too. It is no usable judge, so the grades mean nothing.")
        tools = " agent=research" if plan.blank.closed_book else ""
        tell(f"For the real run:  evalspec run {shlex.quote(args.spec)} model=MODEL{tools}")
    return code


def flags_of(args: argparse.Namespace) -> Flags:
    if args.fresh and args.reuse:
        raise EvalspecError("--fresh asks again, and --reuse takes the stored replies. Remove one.")
    return Flags(args.fresh, args.reuse, has_minimum=args.min is not None)


def carry_out(plan: Plan, args: argparse.Namespace, flags: Flags, baseline: StoredRun | None = None) -> Exit:
    with stdout_kept_clear():
        summary = execute_now(plan, flags, baseline)
    say_summary(summary, in_json=args.json)
    if note := nothing_new(summary):
        (log.info if args.json else say)(note)
    with stdout_kept_clear():
        track([Finished(plan.settings, summary)])
    can_continue = plan.solver.asks or not (summary.counts.errors or summary.counts.unanswered)
    if summary.status in (Status.INCOMPLETE, Status.INTERRUPTED) and can_continue:
        how = ", if you add --reuse" if needs_reuse(plan) and not args.reuse else ""
        say_how_to_continue(f"this run{how}", fresh=args.fresh)
    return Exit.INTERRUPTED if plan.halt.interrupted else exit_code(summary, args.min)
