"""Converts lm-evaluation-harness's tasks into specs, and its groups and tags into suites."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evalspec.importer.conversion import Conversion, Skip, selected
from evalspec.importer.from_harness.catalog import Catalog, Config, Defined, listed
from evalspec.importer.from_harness.search import Search, task_files
from evalspec.importer.from_harness.tasks import LABELS, ConvertedTask
from evalspec.importer.text import as_argument, quoted
from evalspec.report.formatting import counted
from evalspec.support import limits
from evalspec.support.errors import EvalspecError

_OF_A_GROUP = (*LABELS, "aggregate_metric_list")
_AVERAGE = "The suite's average is that of each task's first metric."
_INCOMPLETE = "The suite lacks tasks that were skipped. A comment in it names them."


def convert(given: Path, to: Path, only: Sequence[str] = ()) -> Conversion:
    """`given` is a folder of tasks, a clone of the project, or one file."""
    catalog, names = _read(given, only)
    names = selected(names, only)
    suites = {name: _Members(catalog, name) for name in names if name not in catalog.tasks}
    tasks = {name: catalog.tasks[name] for name in names if name in catalog.tasks}
    for members in suites.values():
        tasks |= members.tasks
    done = Conversion("lm-evaluation-harness", dict.fromkeys([*catalog.names(), *tasks]), catalog.unreadable)
    for name, file in catalog.repeated:
        if name in tasks or name in suites:
            done.note(f"{name} in {file}", ["An earlier file has the same name, and counts."])
    converted = [name for name, defined in tasks.items() if _add_task(done, name, defined, to)]
    written = [name for name, members in suites.items() if _add_suite(done, name, members)]
    if converted:
        run = f"evalspec run {as_argument(to / done.file_of(converted[0]))}"
        done.closing = [
            f"Converted {counted(len(converted), 'task')} and {counted(len(written), 'group')} into {to}.",
            f"Skipped {counted(len(tasks) - len(converted), 'task')}, {counted(len(suites) - len(written), 'group')} "
            f"and {counted(len(done.unreadable), 'unreadable file')}.",
            f"Run one with:\n  {run} model=NAME model.base_url=http://127.0.0.1:8000/v1 model.api=completions",
        ]
    return done


def _read(given: Path, only: Sequence[str]) -> tuple[Catalog, list[str]]:
    """The catalog, and the names in it that were asked for."""
    if not given.exists():
        raise EvalspecError(f"{given}: no such file or folder. Check the path.")
    if given.is_dir():
        folder = next(path for path in (given / "lm_eval" / "tasks", given) if path.is_dir())
        files = task_files(folder)
        catalog = _catalog_for(only, files) if only else Catalog(files)
        names = catalog.names()
    else:
        catalog = Catalog([given])
        names = [*catalog.tasks, *catalog.groups]
        if catalog.groups:  # its tasks are in the files around it
            catalog = Catalog([given, *(path for path in task_files(given.parent) if path != given)])
    if not names:
        raise EvalspecError(
            *catalog.unreadable,
            f"{given}: no task of lm-evaluation-harness, and no evals/*.yaml files of openai/evals. Name a clone of "
            "either, a folder or file of tasks, or a registry folder (the one that holds evals/ and data/).",
        )
    return catalog, names


def _catalog_for(only: Sequence[str], files: list[Path]) -> Catalog:
    """Of the files that bear on these names, and on the members of those that are groups."""
    search, wanted = Search(files), {name for word in only for name in word.split(",")}
    while True:
        catalog = Catalog(search.mentioning(wanted))
        try:
            names = selected(catalog.names(), only)
        except EvalspecError:
            return Catalog(files)  # for the name that was meant
        reached = {*names, *(member for name in names for member in _Members(catalog, name).reached)}
        if reached <= wanted:
            return catalog
        wanted |= reached


class _Members:
    """All tasks under a group or tag. One whose settings the group changes is a task of its own, GROUP.TASK."""

    def __init__(self, catalog: Catalog, name: str) -> None:
        self._catalog = catalog
        self.reached: list[str] = []  # every name that was looked up
        self.unknown: list[str] = []
        self._config = catalog.groups[name].config if name in catalog.groups else {}
        self.tasks: dict[str, Defined] = {}
        try:
            self.tasks = dict(self._named(name, {}, name, Path()))
        except RecursionError:
            self.unknown.append(f"{name}, which holds itself")

    def average(self) -> str | None:
        """The group's way to average the metric that its tasks are ranked by, or else its first metric."""
        aggregates = [own for own in listed(self._config.get("aggregate_metric_list")) if isinstance(own, dict)]
        firsts = [own for task in self.tasks.values() for own in listed(task.config.get("metric_list"))[:1]]
        names = [own.get("metric") for own in firsts if isinstance(own, dict)]
        if not aggregates:
            return None
        chosen = next((own for own in aggregates if own.get("metric") in names), aggregates[0])
        return "questions" if chosen.get("weight_by_size", True) else "benchmarks"

    def _named(self, name: str, changes: Config, owner: str, file: Path) -> Iterator[tuple[str, Defined]]:
        catalog = self._catalog
        self.reached.append(name)
        if len(self.reached) > limits.SPEC_VALUES:
            raise RecursionError
        if name in catalog.groups:
            config, file = catalog.groups[name]
            yield from self._listed(config, changes, owner if changes else name, file)
        elif name in catalog.tasks:
            config, file = catalog.tasks[name]
            yield (f"{owner}.{name}" if changes else name), Defined(config | changes, file)
        elif name in catalog.tags:
            for task in sorted(catalog.tags[name]):
                yield from self._named(task, changes, owner, file)
        elif "dataset_path" in changes:  # the group itself defines the task
            yield f"{owner}.{name}", Defined(changes, file)
        else:
            self.unknown.append(name)

    def _listed(self, group: Config, changes: Config, owner: str, file: Path) -> Iterator[tuple[str, Defined]]:
        changes = _changes(group) | changes
        for item in listed(group.get("task")):
            if not isinstance(item, dict):
                yield from self._named(str(item), changes, owner, file)
            elif "group" in item and str(item["group"]) not in self._catalog.groups:
                self.reached.append(str(item["group"]))
                yield from self._listed(item, changes, owner, file)
            else:
                name = item.get("group") or item.get("task") or "unnamed"
                yield from self._named(str(name), changes | _changes(item), owner, file)


def _changes(config: Config) -> Config:
    return {key: value for key, value in config.items() if key not in _OF_A_GROUP}


def _add_task(done: Conversion, name: str, defined: Defined, to: Path) -> bool:
    try:
        made = ConvertedTask(defined, to, f"examples/{done.stems[name]}.jsonl")
    except Skip as reason:
        done.skipped[str(reason)].append(name)
        return False
    done.add_spec(name, made.settings, [*made.notes, *made.few_shot_notes])
    done.files |= made.files
    done.note(name, made.notes)
    return True


def _add_suite(done: Conversion, name: str, members: _Members) -> bool:
    files = [done.file_of(task) for task in members.tasks if done.file_of(task) in done.files]
    if not files:
        done.skipped["None of the tasks in this group or tag is converted."].append(name)
        return False
    average = members.average()
    comments = [_AVERAGE] if average else []
    if lacking := [*(task for task in members.tasks if done.file_of(task) not in done.files), *members.unknown]:
        comments.append(f"It lacks these, which were skipped or not found: {', '.join(map(quoted, lacking))}.")
        done.note(name, [_INCOMPLETE])
    done.add_spec(name, {"suite": files} | ({"average": average} if average else {}), comments)
    return True
