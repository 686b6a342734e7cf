"""On which curve, and at which step, each run's metrics belong."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from evalspec.core.summary import Status, Summary
from evalspec.report.names import model_names, shareable, with_detail
from evalspec.report.steps import Checkpoint, checkpoints, lone_checkpoint
from evalspec.report.trackers import Finished, targets
from evalspec.report.trackers.owners import owners_in
from evalspec.report.trackers.points import Points
from evalspec.settings import Settings
from evalspec.support.errors import log


def curves_of(runs: list[Finished], tracker: str, target: str) -> dict[str, Points]:
    curves: dict[str, Points] = defaultdict(dict)
    holders: dict[tuple[str, str, float], str] = {}
    for (settings, summary, variant), (series, step) in zip(runs, _checkpoints(runs), strict=True):
        if summary.status is not Status.COMPLETE or (tracker, target) not in targets(settings):
            continue
        if step != int(step):
            log.warning(f"{summary.model} is not tracked: its step, {step:g}, is no whole number. Set model.step.")
            continue
        series = with_detail(series, _detail(settings, summary, variant))
        with owners_in(Path(summary.path).parents[2], tracker, target) as owners:
            series = owners.claim(series, int(step), settings.model.name, summary.model)
            series = owners.claim_part(series, summary.name, settings.data)
        # A point that another run of this command has taken would be overwritten.
        if holders.setdefault((series, summary.name, step), summary.path) != summary.path:
            series = with_detail(series, shareable("/".join(summary.path.split("/")[-2:])))
        values = {(f"{summary.name}/{name}", int(step)): value for name, value in summary.metrics.items()}
        curves[series] |= {key: value for key, value in values.items() if value is not None}
    return curves


def _checkpoints(runs: list[Finished]) -> Iterator[Checkpoint]:
    """A model with no step has a run of its own, with one point."""
    names = model_names(run.summary.model for run in runs)
    found = checkpoints(dict.fromkeys(names.values()))
    # Unless a word such as "epoch" marks it as a step, a fraction is a version, as in gpt-4.1.
    by_name = {name: own for name, own in found.items() if own.step == int(own.step) or checkpoints({name: None})}
    for settings, summary, _ in runs:
        name, step = names[summary.model], settings.model.step
        if step is None:
            yield by_name.get(name) or lone_checkpoint(name) or Checkpoint(name, 0)
        else:
            yield checkpoints({name: step})[name]


def _detail(settings: Settings, summary: Summary, variant: str) -> str:
    """A score on a part of the questions must not take the place of the whole run's."""
    parts = [
        "DEMO" if summary.demo else "",
        f"limit={settings.limit}" if settings.limit == summary.counts.samples else "",
        f"shard={settings.shard}" if settings.shard else "",
    ]
    return shareable(" ".join(dict.fromkeys(filter(None, [*parts, *variant.split()]))))
