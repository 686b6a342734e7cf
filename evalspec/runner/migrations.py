"""Readies a folder of release 1.0 or 1.1 to be resumed, so that nothing in it is paid for again.

The digests here are those of the releases, and so never change.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evalspec.core.records import FORMAT, NO_COST, NO_USAGE, Answer, Grade, Origin, Sample, StoredReply
from evalspec.core.summary import Status
from evalspec.data.recorded.names import author_in_release_1
from evalspec.results.conditions import is_recorded
from evalspec.results.likeness import grading_differences
from evalspec.results.resumed import resumes
from evalspec.runner.plan import Plan
from evalspec.runner.stored import request_keys
from evalspec.solvers.base import Solver, new_answer, planned_key
from evalspec.solvers.direct import Direct
from evalspec.solvers.recorded import Replay
from evalspec.store import folder
from evalspec.store.ledger import Ledger, OpenLedger, replies_in
from evalspec.store.migrations import old_runs
from evalspec.store.run import StoredRun, open_runs
from evalspec.support.jsonio import digest
from evalspec.support.usercode import source_digest

if TYPE_CHECKING:
    from evalspec.grading.judging import Judging

# Of several records with one key, the earliest stands. One that is this much earlier takes another's place.
_MOMENT = 0.001
_NO_VERDICT = re.compile(r"no verdict in the judge's (cut-off )?reply: ")


def stored_identity(solver: Solver, folder_of: Callable[[str], Path]) -> str:
    """Release 1.0 filed a python: model's answers by its sampling settings too, though it gets none."""
    if not (isinstance(solver, Direct) and solver.model.provider.runs_user_code):
        return solver.identity
    samplings = solver.model.sampling.wanted, {"temperature": 0.0}, {"temperature": 0.6}
    identities = (digest(solver.model.identity, sampling, None) for sampling in samplings)
    return next((identity for identity in identities if folder_of(identity).is_dir()), solver.identity)


def is_complete(plan: Plan, model_folder: Path) -> bool:
    """Whether that folder has this run complete, under its name of today or under its old one."""
    if folder.is_complete(model_folder / plan.path.name):
        return True
    complete = (old for old in _open_old_runs(model_folder) if old.saved.status is Status.COMPLETE)
    return any(resumes(plan.as_run(old.ledger), old) for old in complete)


def migrate(plan: Plan, ledger: OpenLedger) -> None:
    """Replies keep their origin and their time, so the runner checks whose they are as it does for any other."""
    if isinstance(plan.solver, Replay) and (earlier := _folder_of_shorter_name(plan, plan.solver)):
        _copy_replies(earlier, ledger)
        _store_judge_replies(plan, earlier, Ledger(earlier), ledger)
        _rename_python_judge(plan, ledger)
    if ledger.may_be_old:
        _supersede_recorded_answers(plan, ledger)
        _store_judge_replies(plan, plan.real_path.parent, ledger, ledger)
        _rename_python_judge(plan, ledger)
        _adopt_users_grades(plan, ledger)
        _carry_over_costs(plan, ledger)
    # Today's folders can have these too, from a run that had set max_tokens to what is its default.
    _withdraw_cut_answers(plan, ledger)


def _open_old_runs(model_folder: Path) -> list[StoredRun]:
    return open_runs(old_runs(model_folder), skip_damaged=True)


def _folder_of_shorter_name(plan: Plan, replay: Replay) -> Path | None:
    """Recorded answers were filed under their file's name up to its first dot."""
    if plan.spec.is_typed("model.label") or plan.spec.is_typed("model.name"):
        return None
    first = min(path for files in replay.source.rollouts for path in files).absolute()
    name = author_in_release_1(first, plan.settings.data.fields.prediction or "")
    earlier = plan.real_path.parent.with_name(folder.folder_name(name, digest(name)))
    return earlier if earlier != plan.real_path.parent and earlier.is_dir() else None


def _copy_replies(earlier: Path, ledger: OpenLedger) -> None:
    replies = replies_in(earlier)
    for key in replies.index:
        if key not in ledger.replies.index and (reply := replies.get(key)):
            ledger.replies.append(reply)
    replies.close()


def _supersede_recorded_answers(plan: Plan, ledger: OpenLedger) -> None:
    """Their turns were taken for their prompt."""
    for answer in plan.solver.given():
        if (kept := ledger.answers.get(answer.request)) and len(kept.prompt or ()) > len(answer.prompt or ()):
            ledger.answers.append(replace(answer, at=kept.at - _MOMENT))


def _withdraw_cut_answers(plan: Plan, ledger: OpenLedger) -> None:
    """A reply that evalspec's own cap had cut was stored as an answer. An error takes its place."""
    model = plan.models.get("model")
    if not (model and model.sampling.default_cap):
        return
    for key in request_keys(plan):
        answer = ledger.reply(key)
        if answer and model.was_cut_by_default(answer.termination, answer.reply, answer.usage, answer.origin):
            error = "the reply was cut off at evalspec's default of sampling.max_tokens"
            usage = NO_USAGE if ledger.turns_of(key) else answer.usage  # an error's turns are counted by themselves
            ledger.answers.append(new_answer(key, error=error, termination="truncated", usage=usage))


def _rename_python_judge(plan: Plan, ledger: OpenLedger) -> None:
    """A digest of its code is its URL. That of release 1.0 lacked the part for the modules that it imports."""
    judge = plan.models.get("judge")
    if not (judge and judge.provider.runs_user_code):
        return
    [url] = judge.provider.urls
    old_url, _, imports = url.partition("+")
    for key in list(ledger.replies.index) if imports else ():
        if (reply := ledger.replies.get(key)) and reply.origin.url == old_url:
            ledger.replies.append(replace(reply, origin=replace(reply.origin, url=url), at=reply.at - _MOMENT))


def _store_judge_replies(plan: Plan, model_folder: Path, old: Ledger, ledger: OpenLedger) -> None:
    """Release 1.0 kept the judge's reply in the grade alone, under a key that held the labels' scores."""
    if plan.settings.template != "judge":
        return
    answers = list(_answers_of_1_0(plan, old))
    if not answers:
        return
    from evalspec.grading.judging import Judging  # slow to import

    [judge] = (resource for resource in plan.grader.setup.resources if isinstance(resource, Judging))
    model, prompt = judge.model, judge.prompt
    runs = [run for run in _open_old_runs(model_folder) if run.settings.template == "judge"]
    all_labels = [plan.values["judge"].get("labels"), *(run.values["judge"].get("labels") for run in runs)]
    identities = {_judge_identity(plan, judge, labels) for labels in all_labels}
    is_same_data = bool(runs) and all(_has_same_rows(plan, run) for run in runs)

    for sample, stored in answers:
        answer = plan.grader.setup.reader.read(stored, 0)
        try:
            preview, text = prompt.preview(sample), prompt.render(sample, answer, [{}])[0]
            # The old key held the prompt around a stand-in. A branch for other answers may read a column that changed.
            if prompt.needs_row and not is_same_data and not _is_filled_in(preview, text, answer.text):
                continue
        except ValueError:  # the run reports it
            continue
        messages = [{"role": "user", "content": text}]
        key = f"{digest(answer.request, model.identity, model.sampling.wanted, messages, (), model.structured)}-1"
        for identity in identities:
            grade = old.grades.get(answer.id + digest(digest(identity, sample.ideal), preview))
            if grade and key not in ledger.replies.index and (reply := _reply_in(grade, answer, key)):
                ledger.replies.append(reply)
    old.close_readers()


def _answers_of_1_0(plan: Plan, ledger: Ledger) -> Iterator[tuple[Sample, Answer]]:
    for sample, question in zip(plan.samples, plan.questions, strict=True):
        for answer in filter(None, map(ledger.reply, map(planned_key, question.requests))):
            is_regraded = answer.id + question.grade_key in ledger.grades.index
            if answer.seconds is None and not is_regraded:  # it recorded no time
                yield sample, answer


def _judge_identity(plan: Plan, judge: "Judging", labels: object) -> str:
    block = plan.values["judge"]
    confidence = block.get("confidence", {}).get("field")
    reading = [labels, judge.prompt.marker, block.get("schema"), block.get("field"), confidence]
    model = judge.model.identity, judge.model.sampling.wanted
    return digest(plan.settings.grading.extract, model, judge.prompt.source, reading)


def _is_filled_in(preview: str, text: str, answer: str) -> bool:
    """Whether the prompt is its preview with the answer in the stand-in's places, and no other change."""
    around = map(re.escape, preview.split("answer"))
    return bool(re.fullmatch(f"(?:answer|{re.escape(answer)})".join(around), text))


def _reply_in(grade: Grade, answer: Answer, key: str) -> StoredReply | None:
    unread = _NO_VERDICT.match(grade.reason) if grade.label is None else None
    if not _is_of_same_text(grade, answer) or (grade.label is None and not unread):
        return None
    message = {"role": "assistant", "content": grade.reason[unread.end() if unread else 0 :]}
    ending = "truncated" if unread and unread[1] else "answer"
    cost = (grade.costs or {}).get("judge", NO_COST)
    return StoredReply(FORMAT, key, grade.at, message, ending, cost.usage, cost.origin or Origin())


def _adopt_users_grades(plan: Plan, ledger: OpenLedger) -> None:
    """Those of a class with `reuse_grades`, if its file, the settings and the row are provably the same."""
    settings, template = plan.settings, plan.grader.template
    if not (settings.is_user_template and template.reuse_grades) or settings.settings:
        return
    positions = {question.id: position for position, question in enumerate(plan.questions)}
    for run in _open_old_runs(plan.real_path.parent):
        identity = digest(settings.template, run.values["grading"], source_digest(type(template)))
        if judge := plan.models.get("judge"):
            identity = digest(identity, judge.identity, judge.sampling.wanted)
        for old, results in run.results() if run.settings.grading == settings.grading else ():
            if old.id not in positions:
                continue
            sample, question = plan.samples[positions[old.id]], plan.questions[positions[old.id]]
            key_of_1_0 = digest(identity, sample.ideal, *([sample.fields] if sample.fields else []))
            is_same_row = old.grade_key == digest(key_of_1_0, sample.row)
            if not (is_same_row or (old.grade_key == key_of_1_0 and _has_same_rows(plan, run))):
                continue
            for answer, grade in results:
                if not (answer and grade) or answer.id + question.grade_key in ledger.grades.index:
                    continue
                if answer.request in question.requests and _is_of_same_text(
                    grade, plan.grader.setup.reader.read(answer, 0)
                ):
                    ledger.grades.append(replace(grade, grade_key=question.grade_key))


def _carry_over_costs(plan: Plan, ledger: OpenLedger) -> None:
    """As pending grades, so that before any request the budget knows what a judge cost, and the runner who it was."""
    has_server = any(role != "model" and not model.provider.runs_user_code for role, model in plan.models.items())
    if not has_server or plan.real_path.exists():
        return
    grade_keys = {request: question.grade_key for question in plan.questions for request in question.requests}
    for run in _open_old_runs(plan.real_path.parent):
        if grading_differences(run, plan.as_run(ledger), []):
            continue
        for answer, grade in (result for _, results in run.results() for result in results):
            key = grade_keys.get(answer.request) if answer else None
            if key and grade and grade.costs and grade.answer_id + key not in ledger.grades.index:
                pending = Grade(grade.answer_id, None, grade_key=key, at=grade.at, costs=grade.costs, pending=True)
                ledger.grades.append(replace(pending, format=FORMAT))


def _is_of_same_text(grade: Grade, answer: Answer) -> bool:
    """Today's rules may read another answer out of the reply."""
    return answer.text == (answer.reply if grade.extracted is None else grade.extracted)


def _has_same_rows(plan: Plan, run: StoredRun) -> bool:
    """The digest of recorded answers' data covers only their inputs and ideals."""
    return run.saved.provenance.data_digest == plan.blank.provenance.data_digest and not is_recorded(run)
