"""Logs complete runs to the trackers that `track` names. Each training run is one run of the tracker."""

import importlib
import importlib.util
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from evalspec.core.summary import Summary
from evalspec.settings import Settings
from evalspec.support.errors import log
from evalspec.support.secrets import redact

# By its key in `track`, which is also the name of its extra and of its module here.
_LIBRARIES = {"wandb": "wandb", "mlflow": "mlflow", "tensorboard": "tensorboardX"}
_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}


class Finished(NamedTuple):
    """`variant` tells it from the other runs of its model in a sweep."""

    settings: Settings
    summary: Summary
    variant: str = ""


def missing_libraries(settings: Settings) -> Iterator[tuple[str, str]]:
    """Each key of `track` that cannot be served, with the cause and the fix."""
    for tracker, _ in targets(settings):
        if not importlib.util.find_spec(library := _LIBRARIES[tracker]):
            fix = f'in a clone of evalspec, run  pip install ".[{tracker}]"'
            yield f"track.{tracker}", f'{library} is not installed. It comes with the "{tracker}" extra: {fix}'


def track(runs: Sequence[Finished]) -> None:
    """Never raises, since the results are on disk and the same command logs them again for free."""
    tracked = [run for run in runs if run.settings.track]
    for tracker, target in dict.fromkeys(own for run in tracked for own in targets(run.settings)):
        from evalspec.report.trackers.curves import curves_of

        for name, value in _NO_TELEMETRY.items():
            os.environ.setdefault(name, value)
        try:
            for series, points in curves_of(tracked, tracker, target).items():
                importlib.import_module(f"{__name__}.{tracker}").write(target, series, points)
                log.info(f'Logged "{series}" to {tracker}, in {target}.')
        except Exception as error:
            cause = redact(f"{type(error).__name__}: {error}")[:600]
            log.warning(f"track.{tracker}: nothing is lost, and the same command logs again, but it failed: {cause}")


def targets(settings: Settings) -> list[tuple[str, str]]:
    return [(name, target) for name, target in asdict(settings.track).items() if target] if settings.track else []
