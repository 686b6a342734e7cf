import argparse
import shutil
import sys
import textwrap
from collections.abc import Iterator

from evalspec.cli import Exit
from evalspec.cli.arguments import add_shared
from evalspec.cli.output import say, say_json, say_summary
from evalspec.core.records import Message, question_of
from evalspec.report.formatting import counted, readable
from evalspec.report.transcript import Step, steps
from evalspec.report.where import matching
from evalspec.results.rows import Row, rows
from evalspec.results.summary import summarize
from evalspec.solvers.steps import standing
from evalspec.store.run import StoredRun, open_run
from evalspec.support.errors import EvalspecError, log

EXAMPLES = """\
  evalspec show RUN
  evalspec show RUN --wrong
  evalspec show RUN --where "termination == 'truncated'"
  evalspec show RUN --id 17 --rollout 2"""

_EXCERPT = 400
_LINES_KEPT_FREE = 3
_SIGNS = {True: "pass", False: "FAIL", None: "no verdict"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "run")
    parser.add_argument("--wrong", action="store_true", help="list the wrong answers")
    parser.add_argument("--errors", action="store_true", help="list the errors and the ungraded answers")
    parser.add_argument("--id", help="print this sample's whole transcript")
    parser.add_argument("--rollout", type=int, metavar="N", help="only this rollout, counted from 1")
    add_shared(parser, "--where")
    parser.add_argument("--all", action="store_true", help="list every answer, and not just a screenful")
    add_shared(parser, "--reveal", "--json")


def main(args: argparse.Namespace) -> Exit:
    run = open_run(args.run)
    if not (args.wrong or args.errors or args.all) and (args.id, args.rollout, args.where) == (None, None, None):
        say_summary(summarize(run), in_json=args.json)
        return Exit.COMPLETE
    if args.id is not None:
        example = run.questions[0].id
        run.questions = [question for question in run.questions if question.id == args.id]
        if not run.questions:
            raise EvalspecError(f'{run.path}: no sample has the id "{args.id}". Its ids look like "{example}".')
    if args.rollout is not None and not 1 <= args.rollout <= run.settings.rollouts:
        raise EvalspecError(
            f"{run.path}: there is no rollout {args.rollout}. Name one from 1 to {run.settings.rollouts}."
        )
    if run.private and not args.reveal:
        log.info("The data is private. Add --reveal to see its text.")
    listed = rows(run, reveal=args.reveal, rollout=args.rollout)
    chosen = matching((row for row in listed if _is_wanted(row, args)), args.where)
    # A pipe, a file and JSON get everything: a program that reads them would miss what was left out.
    is_screen = sys.stdout.isatty() and not (args.all or args.json or args.id is not None)
    room = shutil.get_terminal_size().lines - _LINES_KEPT_FREE
    shown = 0
    for row in chosen:
        if args.id is not None and row["prediction"] is None and (args.reveal or not run.private):
            row["transcript"] = _so_far(run, row["rollout"])
        if args.json:
            say_json(row)
        else:
            text = "\n".join(_lines(row, whole=args.id is not None, has_user=bool(run.settings.user))) + "\n"
            room -= _height(text)
            if is_screen and shown and room < 0:
                total = counted(shown + 1 + sum(1 for _ in chosen), "answer")
                log.info(f"Showing {shown:,} of {total}. Add --all for the rest, or --id ID for one in full.")
                break
            say(text)
        shown += 1
    if not shown:
        log.info("There are none.")
    return Exit.COMPLETE


def _is_wanted(row: Row, args: argparse.Namespace) -> bool:
    if not args.wrong and not args.errors:
        return True
    return bool((args.wrong and row["correct"] is False) or (args.errors and row["status"] in ("error", "ungraded")))


def _height(text: str) -> int:
    """The lines of the terminal that a text takes."""
    width = shutil.get_terminal_size().columns
    return sum(len(line) // width + 1 for line in text.split("\n"))


def _so_far(run: StoredRun, rollout: int) -> list[Message] | None:
    """The steps of an agent's rollout that has not ended."""
    turns = standing(run.ledger.turns_of(run.questions[0].requests[rollout - 1]))
    return [message for turn in turns for message in turn.messages] or None


def _lines(row: Row, *, whole: bool, has_user: bool) -> Iterator[str]:
    state = {True: "right", False: "wrong"}.get(row["correct"], row["status"])
    ended = f", ended by {row['termination']}" if row["termination"] not in (None, "answer") else ""
    if row["correct"] is not None and row["score"] not in (None, 0, 1):
        state = f"{state}, score {row['score']:.3g}"
    yield f"id {row['id']}, rollout {row['rollout']}: {state}{ended}"
    parts = {"question": question_of(row["input"]), "reply": row["prediction"]}
    if whole and (row["prompt"] or row["transcript"]):
        parts = {}
        prompt = row["prompt"] or []
        if all(message["role"] in ("system", "developer") for message in prompt):
            role = "user's brief" if has_user or row["prompt"] is not None else "user"
            prompt = [*prompt, {"role": role, "content": question_of(row["input"])}]
        replies = row["transcript"] or []
        if not replies and row["prediction"] is not None:
            replies = [{"role": "assistant", "content": row["prediction"], "reasoning": row["reasoning"]}]
        yield from _chat(prompt + replies)
        yield ""
    if row["extracted"] is not None and row["extracted"] != parts.get("reply"):
        parts["answer"] = row["extracted"] or "(none found)"
    parts |= {"ideal": readable(row["ideal"]), "checks": _checks(row, whole=whole)}
    parts |= {"verifier": _verifier(row), "collected": row["collected"]}
    parts |= {"reason": row["reason"], "error": row["error"]}
    for name, text in parts.items():
        if text:
            shown = text if whole else _excerpt(text)
            yield f"  {name + ':':<9} " + shown.strip().replace("\n", "\n" + " " * 12)


def _verifier(row: Row) -> str:
    found = row["verification"]
    if not found or found["reward"] is None:
        return ""
    numbers = {"reward": found["reward"]} | (found["values"] or {})
    return ", ".join(f"{name} {value:g}" for name, value in numbers.items()) + f"\n{found['log']}"


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT else f"{text[: _EXCERPT // 2]} [...] {text[-_EXCERPT // 2 :]}"


def _checks(row: Row, *, whole: bool) -> str:
    """In a list, only those that did not pass."""
    lines = []
    for part in row["checks"] or ():
        if whole or not part["correct"]:
            lines.append(f"{_SIGNS[part['correct']]}  {part['name']}")
        if whole and part["reason"]:
            lines.append(textwrap.indent(part["reason"].strip(), "      "))
    return "\n".join(lines)


def _chat(messages: list[Message]) -> Iterator[str]:
    """Only headings start at the margin, so that no text can pose as one."""
    for step in steps(messages):
        yield f"\n[{step.heading}]"
        if text := _text_of(step).strip():
            yield "  " + text.replace("\n", "\n  ")


def _text_of(step: Step) -> str:
    """A program among a call's arguments is printed as it was written, and not as one line of JSON."""
    if not step.arguments or "\\n" not in step.text:
        return step.text
    return "\n".join(f"{name}:\n{textwrap.indent(text, '  ')}" for name, text in step.arguments.items())
