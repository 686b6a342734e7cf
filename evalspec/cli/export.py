import argparse
import contextlib
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalspec.cli import Exit
from evalspec.cli.arguments import add_shared
from evalspec.cli.output_file import check_replaceable, output_file
from evalspec.data.fields import as_chat
from evalspec.report import junit
from evalspec.report.exports import chats, csv_columns, deepresearch_row, label_sheet, write_csv, write_jsonl
from evalspec.report.where import matching
from evalspec.results.calibration import scope_of_labels
from evalspec.results.conditions import is_recorded
from evalspec.results.rows import Row, rows
from evalspec.store.folder import latest
from evalspec.store.images import image_paths
from evalspec.store.log import LOG_NAME
from evalspec.store.run import StoredRun, open_run
from evalspec.support.disk import files_digest
from evalspec.support.errors import EvalspecError, log
from evalspec.support.images import with_images
from evalspec.support.jsonio import json_line
from evalspec.support.terminal import printable

EXAMPLES = """\
  evalspec export RUN --format jsonl > answers.jsonl
  evalspec export RUN --format csv --to answers.csv
  evalspec export RUN --where "correct == false" --to wrong.csv
  evalspec export RUN --format junit --to results.xml
  evalspec export RUN --format iter --to deepresearch/
  evalspec export RUN --format chat --where "correct and turns < 30" --to train.jsonl
  evalspec export RUN --sample 150 --to labels.csv"""

_ENDINGS = {"jsonl": ("jsonl", "ndjson"), "csv": ("csv",), "junit": ("xml",), "chat": ("jsonl", "ndjson")}
_CHAT_FORMATS = ("iter", "chat")
_EARLIER_EXPORT = re.compile(
    r'"id","rollout","input",|\{"id": ".*?", "rollout": \d+, "input": |' + re.escape(junit.OPENING)
)
# The digests of the iterN files that export wrote. Their content cannot tell them from DeepResearch's own.
_ROUNDS_RECORD = ".exported"


def configure(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "run")
    parser.add_argument(
        "--format",
        choices=["jsonl", "csv", "junit", "iter", "chat"],
        help="by default as --to ends, else jsonl (csv for --sample)",
    )
    parser.add_argument("--to", type=Path, metavar="PATH", help="a file, or a folder for iter; by default stdout")
    parser.add_argument(
        "--sample", type=int, metavar="N", help="write N random answers to label, for evalspec calibrate"
    )
    add_shared(parser, "--where", "--reveal")


def main(args: argparse.Namespace) -> Exit:
    run, is_sheet = open_run(args.run), args.sample is not None
    form = args.format or _format_of(_ending(args.to)) or ("csv" if is_sheet else "jsonl")
    _check_flags(args, form)
    _check_run(run, form, needs_text=is_sheet or form in _CHAT_FORMATS, reveal=args.reveal)
    if form == "iter":
        _write_rounds(run, args.to)
        return Exit.COMPLETE
    if args.to:
        _check_ending(args.to, form, is_chosen=bool(args.format))
        check_replaceable(args.to, None if is_sheet else _EARLIER_EXPORT)
        _refuse_name_of_records(args.to)
    table: Iterable[Row]
    if is_sheet:
        for note in scope_of_labels(run):
            log.warning(note)
        table = sheet = label_sheet(run, args.sample)
        columns = list(sheet[0])
    elif form == "chat":
        table = chats(_rows_with_images(run, args.where))
    else:
        table = matching(rows(run, reveal=args.reveal), args.where)
        columns = csv_columns(run)
    encoding = "utf-8-sig" if form == "csv" else "utf-8"  # without its mark, Excel does not take a file for UTF-8
    with output_file(args.to, encoding) if args.to else contextlib.nullcontext(sys.stdout) as stream:
        if form in ("jsonl", "chat"):
            write_jsonl(table, stream)
        elif form == "junit":
            unanswered = 0 if args.where else run.saved.counts.unanswered
            junit.write_junit(table, stream, run.settings.name, run.saved.model, unanswered)
        else:
            write_csv(table, stream, columns, printable if stream.isatty() else str)
    return Exit.COMPLETE


def _check_flags(args: argparse.Namespace, form: str) -> None:
    is_sheet = args.sample is not None
    if is_sheet and form == "junit":
        raise EvalspecError("--sample writes a sheet to label, which JUnit cannot be. Name a .csv file.")
    if args.where is not None and (is_sheet or form == "iter"):
        raise EvalspecError("A sheet to label and iterN files must stand for the whole run. Remove --where.")
    if is_sheet and form == "chat":
        raise EvalspecError("--sample writes a sheet to label, not chats. Remove it, or --format chat.")
    if form == "iter" and (is_sheet or not args.to):
        raise EvalspecError("--format iter writes one file per rollout. Name their folder with --to, without --sample.")


def _check_run(run: StoredRun, form: str, *, needs_text: bool, reveal: bool) -> None:
    if run.private and not reveal:
        if needs_text:
            raise EvalspecError(f"{run.path}: the data is private, and this export needs its text. Add --reveal.")
        log.info("The data is private, so its text is left out. Add --reveal to include it.")
    if form in _CHAT_FORMATS and _has_logprobs(run):
        raise EvalspecError(f"{run.path}: it was scored by log-probability, so it has no chats. Export jsonl or csv.")


def _rows_with_images(run: StoredRun, where: str | None) -> Iterator[Row]:
    """A chat without its images would teach a model to answer blind."""
    questions = {question.id: question for question in run.questions}
    if run.settings.data.fields.files:
        _check_images_are_known(run)
    for row in matching(rows(run, reveal=True), where):
        if not (question := questions[row["id"]]).image_files:
            yield row
            continue
        images = {number: str(path) for number, path in image_paths(run.path, question).items()}
        if len(images) < len(question.image_files):
            raise EvalspecError(
                f'{run.path}: an image of the question "{question.id}" is not in the folder. '
                "Repeat the run's command, which reuses its answers, or leave the question out with --where."
            )
        yield row | {"prompt": with_images(row["prompt"] or as_chat(row["input"]), images)}


def _check_images_are_known(run: StoredRun) -> None:
    if is_recorded(run):
        prompts = (row["prompt"] or as_chat(row["input"]) for row in rows(run, reveal=True))
        contents = (message.get("content") for prompt in prompts for message in prompt)
        parts = (part for content in contents if isinstance(content, list) for part in content)
        if not any(isinstance(part, dict) and "image" in str(part.get("type")) for part in parts):
            raise EvalspecError(
                f"{run.path}: its recorded answers lack the images that data.fields.files names, and so would a chat. "
                "If the model was sent none, grade them again with data.fields.files=null, and export that run."
            )
    elif any(question.images is None for question in run.questions):
        raise EvalspecError(
            f"{run.path}: it does not record which questions had images, which a chat would lack. "
            "Repeat its command, which reuses its answers, and export that run."
        )


def _check_ending(path: Path, form: str, *, is_chosen: bool) -> None:
    """`is_chosen` says whether --format gave the format."""
    ending = _ending(path)
    if ending in ("xlsx", "xls", "parquet") or (ending == "json" and not is_chosen):
        raise EvalspecError(f"{path}: evalspec writes no .{ending} files. Name a .csv or a .jsonl file.")
    if ending and ending not in _ENDINGS[form] and (not is_chosen or _format_of(ending)):
        log.warning(f"{path}: the file will hold {form}, though its name ends in .{ending}. See --format.")


def _refuse_name_of_records(path: Path) -> None:
    real = path.resolve()
    if LOG_NAME.fullmatch(real.name.lower()) and latest(real.parent):
        raise EvalspecError(f"{path}: a model's folder keeps its own records under that name. Name another file.")


def _ending(path: Path | None) -> str:
    return path.suffix.lower().removeprefix(".") if path else ""


def _format_of(ending: str) -> str | None:
    return next((form for form, endings in _ENDINGS.items() if ending in endings), None)


def _has_logprobs(run: StoredRun) -> bool:
    answers = (result.answer for _, results in run.results() for result in results)
    return next((bool(answer.logprobs) for answer in answers if answer and answer.error is None), False)


def _write_rounds(run: StoredRun, folder: Path) -> None:
    split = f"_split{run.settings.shard.replace('/', 'of')}" if run.settings.shard else ""
    files = [folder / f"iter{number}{split}.jsonl" for number in range(1, run.settings.rollouts + 1)]
    if others := set(folder.glob(f"iter*{split}.jsonl")) - set(files):
        raise EvalspecError(
            f"{min(others)}: this is from another export, and would pass for a round of this one. Name an empty folder."
        )
    record = folder / _ROUNDS_RECORD
    exported = set(record.read_text(encoding="utf-8", errors="replace").split()) if record.is_file() else set()
    for number, file in enumerate(files, 1):
        if file.is_file() and files_digest([file]) not in exported and not _holds_round(file, run, number):
            check_replaceable(file, None)
    for number, file in enumerate(files, 1):
        with output_file(file) as stream:
            stream.writelines(_round(run, number))
        if (written := files_digest([file])) not in exported:
            with record.open("a", encoding="utf-8") as stream:
                stream.write(f"{written}\n")


def _round(run: StoredRun, number: int) -> Iterator[str]:
    return (json_line(deepresearch_row(row)) + "\n" for row in rows(run, reveal=True, rollout=number))


def _holds_round(file: Path, run: StoredRun, number: int) -> bool:
    with file.open(encoding="utf-8", errors="replace") as lines:
        return all(found == own for found, own in itertools.zip_longest(lines, _round(run, number)))
