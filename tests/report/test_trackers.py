"""Each tracker's own library, offline or on a local folder, and what it has stored afterwards."""

import struct
import sys

import pytest
from project import add, model, sums
from recorded import grade_in, marked

import evalspec
from evalspec.report.trackers import Finished, track
from evalspec.report.trackers.owners import Owners
from evalspec.results.summary import summarize
from evalspec.store.run import open_run

_BLOCK = 32_768


@pytest.fixture(autouse=True)
def offline(project, monkeypatch):
    folders = dict.fromkeys(["WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"], str(project.path))
    variables = folders | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "true"}
    variables |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_URI": f"sqlite:///{project.path}/mlflow.db"}
    project.env |= variables
    monkeypatch.chdir(project.path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    yield
    if "wandb" in sys.modules:
        sys.modules["wandb"].teardown()


def in_tensorboard(path, metric):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    runs = {folder.name: reader.EventAccumulator(str(folder)).Reload() for folder in (path / "kept").iterdir()}
    return {name: [(point.step, point.value) for point in run.Scalars(metric)] for name, run in runs.items()}


def in_mlflow(path, metric):
    client = pytest.importorskip("mlflow").MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("kept").experiment_id])
    assert len({run.info.run_name for run in runs}) == len(runs)
    histories = {run.info.run_name: client.get_metric_history(run.info.run_id, metric) for run in runs}
    return {name: sorted((point.step, point.value) for point in own) for name, own in histories.items()}


def in_wandb(path, metric):
    from wandb.proto.wandb_internal_pb2 import Record

    curves = {}
    for file in path.glob("wandb/offline-run-*/*.wandb"):
        data, records = file.read_bytes(), []
        assert len(data) < _BLOCK and b"plus" not in data  # so no record is split, and none has a question
        at = 7  # the file's header, which is as long as each record's
        while at < len(data):
            _, size, _ = struct.unpack_from("<IHB", data, at)
            records.append(Record.FromString(data[at + 7 : (at := at + 7 + size)]))
        (run,) = {(own.run.project, own.run.display_name) for own in records if own.HasField("run")}
        rows = [{item.key or item.nested_key[0]: item.value_json for item in own.history.item} for own in records]
        assert run[0] == "kept" and run[1] not in curves
        curves[run[1]] = [(int(row["step"]), float(row[metric])) for row in rows if metric in row]
    return curves


@pytest.mark.parametrize(
    ("tracker", "library", "read"),
    [
        ("tensorboard", "tensorboardX", in_tensorboard),
        pytest.param("mlflow", "mlflow", in_mlflow, marks=pytest.mark.slow),
        pytest.param("wandb", "wandb", in_wandb, marks=pytest.mark.slow),
    ],
)
def test_repeats_disorder_and_a_changed_score_leave_one_clean_curve(project, caplog, tracker, library, read):
    pytest.importorskip(library)
    grade = grade_in(project)

    def log(name, marks, *overrides):
        run = open_run(grade(name, [marked(marks)], f"track.{tracker}=kept", *overrides))
        track([Finished(run.settings, summarize(run))])

    log("step-10k", "1110")
    log("step-900", "1000")
    log("step-10k", "1110")
    log("step-5k", "111e")
    assert read(project.path, "spec/accuracy") == {"checkpoints": [(900, 0.25), (10_000, 0.75)]}
    log("step-900", "0000")
    log("middle", "1100", "model.step=2000")
    log("step-900", "1111", "limit=2")
    curves = read(project.path, "spec/accuracy")
    assert curves.pop("checkpoints") == [(900, 0), (2000, 0.5), (10_000, 0.75)]
    assert list(curves.values()) == [[(900, 1)]] and "failed" not in caplog.text


def test_a_sweep_logs_reused_runs_too(project, serve):
    pytest.importorskip("tensorboardX")
    endpoint = serve(add)
    spec = project.spec(sums(2))
    evalspec.run(spec, model(endpoint, "m2-7b-30"))
    project("run", spec, "-m", *model(endpoint, "m2-7b-30,m2-7b-4"), "track.tensorboard=kept")
    evalspec.run(spec, [*model(endpoint, "m2-7b-30"), "model.step=30", "track.tensorboard=kept"])
    assert in_tensorboard(project.path, "spec/pass@1") == {"m2-7b": [(4, 1), (30, 1)]}
    assert len(endpoint.requests) == 4


def test_a_run_on_a_part_of_the_data_replaces_no_point(project, serve):
    pytest.importorskip("tensorboardX")
    endpoint = serve(lambda request: "0")
    spec = project.spec(sums(4))
    for name in ("step-1", "step-2"):
        project("run", spec, *model(endpoint, name), "track.tensorboard=kept")
        project("run", spec, *model(endpoint, name), "track.tensorboard=kept", "data.where=ideal == '0'")
    curves = in_tensorboard(project.path, "spec/accuracy")
    assert curves.pop("checkpoints") == [(1, 0.25), (2, 0.25)]
    assert list(curves.values()) == [[(1, 1), (2, 1)]]


def test_models_that_differ_in_a_version_are_logged(project, serve):
    pytest.importorskip("tensorboardX")
    project("run", project.spec(sums(2)), "-m", *model(serve(add), "m-4.1,m-5.1"), "track.tensorboard=kept")
    assert in_tensorboard(project.path, "spec/accuracy") == {"m-4.1": [(0, 1)], "m-5.1": [(0, 1)]}


def test_a_trackers_failure_loses_no_result(project, serve, caplog):
    pytest.importorskip("tensorboardX")
    project.write("kept", "a file")
    run = evalspec.run(project.spec(sums(2)), [*model(serve(add)), "track.tensorboard=kept"])
    assert run.summary["status"] == "complete" and "track.tensorboard" in caplog.text


def test_a_missing_library_is_named_before_any_request(project, serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    endpoint = serve(add)
    with pytest.raises(evalspec.EvalspecError, match=r'track\.mlflow.*"mlflow" extra'):
        evalspec.run(project.spec(sums(2)), [*model(endpoint), "track.mlflow=kept"])
    assert not endpoint.requests


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("model=alpha model.step={}", "model=beta model.step={}"),
        ("model=alpha model.label=step-{}", "model=beta model.label=step-{}"),
        ("model=/out/alpha/checkpoint-{}", "model=/out/beta/checkpoint-{}"),
    ],
)
def test_a_second_training_run_replaces_no_point_of_the_first(project, serve, first, second):
    pytest.importorskip("tensorboardX")
    spec, right, wrong = project.spec(sums(1)), serve(add), serve(lambda request: "no")
    for keys, endpoint, step in ((first, right, 1), (second, wrong, 1), (second, wrong, 3), (first, right, 2)):
        evalspec.run(spec, [*keys.format(step).split(), f"model.base_url={endpoint.url}", "track.tensorboard=kept"])
    curves = in_tensorboard(project.path, "spec/accuracy")
    assert curves.pop("checkpoints") == [(1, 1), (2, 1)]
    assert [("beta" in name, points) for name, points in curves.items()] == [(True, [(1, 0), (3, 0)])]


def test_two_labels_of_one_name_at_one_step_keep_a_curve_each():
    owners = Owners()
    first, second, *again = (owners.claim("checkpoints", 1, "policy", label) for label in "abab")
    assert first == "checkpoints" != second and again == [first, second]


@pytest.mark.parametrize(
    ("names", "steps", "curves"),
    [
        ("/out/a/checkpoint-1 /out/b/checkpoint-2 /out/a/checkpoint-3 /out/b/checkpoint-4", "1234", "ABAB"),
        ("alpha alpha beta beta", "1234", "AABB"),
        ("step-1 middle step-3 final", "1234", "AAAA"),
        ("llama-3 llama-3 llama-3 llama-3", "1234", "AAAA"),
    ],
    ids=["folders", "lasting-names", "named-checkpoints", "a-number-that-is-no-step"],
)
def test_training_runs_that_share_no_step_do_not_mix(names, steps, curves):
    owners, points = Owners(), list(zip(names.split(), map(int, steps), strict=True))
    for _ in range(2):
        claimed = [owners.claim("checkpoints", step, name, f"step-{step}") for name, step in points]
        assert "".join("AB"[list(dict.fromkeys(claimed)).index(curve)] for curve in claimed) == curves
