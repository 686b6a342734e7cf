"""Reads the files that a spec names: its data, its few-shot examples and recorded answers."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from evalspec.core.records import Sample
from evalspec.data.examples import Examples
from evalspec.data.fields import DEFAULT_COLUMNS, Field
from evalspec.data.formats import is_parquet, is_table
from evalspec.data.join import Join
from evalspec.data.recorded import Recorded
from evalspec.data.recorded.lookup import Lookup
from evalspec.data.recorded.names import author_of
from evalspec.data.sources import is_remote, locate
from evalspec.data.table import Table
from evalspec.grading.grader import Grader
from evalspec.rules import lm_eval
from evalspec.settings.data import Source
from evalspec.solvers.base import Solver
from evalspec.spec.load import Spec
from evalspec.support.disk import DiskError, files_digest
from evalspec.support.errors import EvalspecError, log
from evalspec.support.jsonio import digest
from evalspec.support.secrets import redact
from evalspec.support.templating import in_braces

_OTHER_WAYS = {
    "data": "A local file can be named with data=FILE.",
    "data.join": "A local file can be named with data.join.path=FILE.",
    "few_shot.data": "A local file can be named with few_shot.data=FILE, or no examples with few_shot=0.",
}


class LoadedSamples(NamedTuple):
    """Recorded samples come from a `source`, with the keys of their answers and a count of questions that it lacks."""

    samples: Sequence[Sample]
    digest: str
    requests: list[tuple[str, ...]] | None = None
    source: Recorded | None = None
    unanswered: int = 0
    columns: tuple[str, ...] = ()
    unfiltered: Callable[[], Sequence[Sample]] = tuple  # reads the rows again, without data.where


def table(spec: Spec, grader: Grader | None, solver: Solver, problems: list[str]) -> Table | None:
    settings, data = spec.settings, spec.settings.data
    if not data.path:
        return None
    groups = [settings.group_by] if isinstance(settings.group_by, str) else settings.group_by or {}
    if isinstance(groups, list):
        groups = {column: column for column in groups}
    more = {name: _field(spec, *own) for name, own in grader.setup.fields.items()} if grader else {}
    return Table(
        {name: _data_field(spec, name, columns) for name, columns in DEFAULT_COLUMNS.items()},
        problems,
        where=_field(spec, "data.where", in_braces(data.where)) if data.where else None,
        groups={name: _field(spec, "group_by", setting) for name, setting in groups.items()},
        cipher=data.decrypt,
        is_private=settings.private,
        needs_ideal=bool(grader and grader.template.needs_ideal),
        needs_input=not (grader and grader.setup.asking.by_logprob),
        keep_rows=not grader or grader.setup.needs_row or solver.needs_row or bool(settings.few_shot.same),
        more=more | {name: _data_field(spec, name) for name in solver.fields if getattr(data.fields, name)},
        stores=grader.setup.field_stores if grader else {},
        header=data.columns or (),
        cluster=_data_field(spec, "cluster") if data.fields.cluster else None,
        compares_text=bool(grader and grader.template.compares == "text"),
    )


def samples(spec: Spec, rows: Table) -> LoadedSamples:
    rows = replace(
        rows,
        more=rows.more | _prompt_fields(spec),
        needs_images=not spec.settings.data.unattached,
        needs_options=not spec.is_imported,  # which must ask as the other program does
    )
    rows, paths, joined = _own_data(spec, rows)
    data_digest = files_digest([*paths, *joined])
    unfiltered = partial(replace(rows, where=None, problems=[]).samples, paths)
    found = rows.samples(paths)
    if not (spec.settings.data.fields.files or rows.has_images or any(map(is_parquet, paths))):
        spec.unused("data.unattached", "data.fields.files names no attachments", by=("data.fields.files",))
    return LoadedSamples(found, data_digest, columns=rows.columns, unfiltered=unfiltered)


def _prompt_fields(spec: Spec) -> dict[str, Field]:
    """The parts of a prompt that come from the row. Recorded answers need none of them."""
    fields = {}
    if spec.settings.data.fields.system:
        fields["system"] = _data_field(spec, "system")
    if intro := spec.settings.few_shot.intro:
        # With this ending it is a template, never a column's name, and keeps its last line break.
        fields["intro"] = _field(spec, "few_shot.intro", intro + "{{ '' }}")
    return fields


def _own_data(spec: Spec, rows: Table) -> tuple[Table, list[Path], list[Path]]:
    """The table with its join, the data's files, and the joined ones."""
    paths, join = _locate(spec, "data", spec.settings.data), spec.settings.data.join
    if rows.header and not any(map(is_table, paths)):
        spec.unused("data.columns", f"{paths[0].name} is no table", by=("data.path",))
    if not join:
        return rows, paths, []
    # The spec's second file went with its own data, and the user's file may well be complete.
    if spec.is_typed("data.path") and not spec.is_typed("data.join.path") and not rows.lacks_column(paths[0]):
        spec.values["data"].pop("join", None)
        return rows, paths, []
    _announce(spec, "data.join", join.path, f"{paths[0].name} lacks a column that the spec reads, so it is joined with")
    joined = _locate(spec, "data.join", Source(join.path, sha256=join.sha256))
    return replace(rows, join=Join(joined, _field(spec, "data.join.on", join.on), rows.used)), paths, joined


def _announce(spec: Spec, key: str, source: str, reason: str) -> None:
    """Whoever names a local file expects no download."""
    is_local = spec.is_typed("data.path") and not is_remote(spec.settings.data.path)
    if is_local and is_remote(source) and not spec.is_typed(f"{key}.path"):
        log.warning(f"{reason} {redact(source)}, which is downloaded unless it is cached. {_OTHER_WAYS[key]}")


def examples(spec: Spec, grader: Grader | None, problems: list[str]) -> Examples | None:
    few_shot = spec.settings.few_shot
    if not few_shot.count or not (rows := table(spec, grader, Solver(), problems)):
        return None
    shown = asdict(few_shot.fields).items()
    own = {name: _field(spec, f"few_shot.fields.{name}", setting) for name, setting in shown if setting}
    if few_shot.data:
        reason = "Only the questions are replaced. The few-shot examples come from"
        _announce(spec, "few_shot.data", few_shot.data.path, reason)
        rows = replace(rows, where=None, cipher=None, cluster=None)
        paths = _locate(spec, "few_shot.data", few_shot.data)
    else:
        rows, paths, _ = _own_data(spec, rows)
    return Examples(
        rows,
        own,
        paths,
        few_shot,
        _field(spec, "few_shot.same", few_shot.same) if few_shot.same else None,
        is_json=bool(grader and grader.template.compares == "json"),
        is_lm_eval=bool(grader and grader.setup.reader.grading.compat == lm_eval.NAME),
        write=grader.setup.asking.example if grader else lambda sample: None,
    )


def recorded(spec: Spec, rows: Table, grader: Grader | None, files: Sequence[str]) -> LoadedSamples:
    def own_data() -> Sequence[Sample]:
        problems: list[str] = []
        kept = replace(rows, keep_rows=True, unkept=frozenset() if rows.keep_rows else rows.stored_columns)
        whole, paths, _ = _own_data(spec, replace(kept, problems=problems, where=None, groups={}, cluster=None))
        found = whole.samples(paths)
        if problems:
            raise EvalspecError(*problems)
        return found

    paths = [path for file in files for path in locate(file)]
    data = spec.settings.data
    is_local = not is_remote(data.path) and not (data.join and is_remote(data.join.path))

    def source_of(rows: Table) -> Recorded:
        return Recorded(
            paths,
            rows,
            Lookup(own_data, has_turns=bool(data.fields.turns)),
            can_grade=lambda row: grader is None or grader.resources.has_columns(row),
            data_named=spec.is_typed("data.path"),
            data_at_hand=is_local and Path(data.path) not in paths,  # it is not worth a download
            reads_reward=spec.settings.reads_reward,
        )

    def unfiltered() -> Sequence[Sample]:
        every: list[Sample] = []
        with suppress(EvalspecError):
            every += [sample for sample, _ in source_of(replace(rows, where=None, problems=[])).samples()]
            every += own_data() if is_local else ()
        return every

    source = source_of(rows)
    if spec.settings.rollouts != len(source.rollouts):
        spec.unused("rollouts", "each file of recorded answers is one rollout", overrides_only=True)
    planned = source.samples()
    samples = [sample for sample, _ in planned]
    unanswered = source.unanswered()
    if spec.settings.limit:
        unanswered = min(unanswered, max(0, spec.settings.limit - len(samples)))
    content = digest(sorted(digest(sample.input, sample.ideal) for sample in samples))
    return LoadedSamples(
        samples, content, [requests for _, requests in planned], source, unanswered, unfiltered=unfiltered
    )


def author(spec: Spec, source: Recorded) -> str:
    """A name for whoever gave the recorded answers. The spec's own model need not be that."""
    model = spec.settings.model
    if model.label and spec.is_typed("model.label"):
        return model.label
    if spec.is_typed("model.name"):
        return model.name
    first = min(path for files in source.rollouts for path in files).absolute()
    return author_of(first, spec.settings.data.fields.prediction or "")


def _data_field(spec: Spec, name: str, defaults: Sequence[str] = ()) -> Field:
    return _field(spec, f"data.fields.{name}", getattr(spec.settings.data.fields, name), defaults)


def _field(spec: Spec, key: str, setting: str | None, defaults: Sequence[str] = ()) -> Field:
    is_imported = spec.is_imported and key.startswith(("data.fields.", "few_shot."))
    return Field(key, setting, spec.where(key), defaults, plain=is_imported)


def _locate(spec: Spec, key: str, source: Source) -> list[Path]:
    try:
        return locate(source.path, source.sha256, source.config, source.split)
    except DiskError:
        raise
    except EvalspecError as error:
        hint = f"({_OTHER_WAYS[key]})"
        raise EvalspecError(*(f"{spec.where(f'{key}.path')}: {problem} {hint}" for problem in error.problems)) from None
