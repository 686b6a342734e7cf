"""Finds the settings that nothing in a run reads. A solver, a template and a model each name those inside their own."""

from evalspec.data.fields import DEFAULT_COLUMNS
from evalspec.grading.grader import Grader
from evalspec.settings.data import Fields
from evalspec.settings.grading import Grading
from evalspec.solvers.base import Solver
from evalspec.solvers.setup import Setup
from evalspec.spec import schema
from evalspec.spec.load import Spec
from evalspec.support.errors import log

# What goes into a request, and so has no bearing on answers that exist already.
ASKING_BLOCKS = ("few_shot", "sampling", "agent", "environment", "user")
_OF_ASKING = ("system", *ASKING_BLOCKS, "data.fields.system", "data.fields.evidence")
_OF_EVERY_ROW = (*DEFAULT_COLUMNS, "system", "turns", "cluster")
_OF_THE_QUESTION = {"data.fields.choices": "options", "data.fields.tools": "functions"}
_CHOOSE_THE_GRADER = ("template", "checks", "judge.prompt")


def problems(setup: Setup, grader: Grader, solver: Solver) -> list[str]:
    """Includes all that the run's parts have reported to `Spec.unused`, so it comes after they are built."""
    spec = setup.spec
    if not spec.invalid_keys:  # or a key's reader may be missing only because of that mistake
        _blocks(spec, grader)
        _grading(spec, grader)
        _fields(setup, grader, solver)
        _prompt(setup)
        if not spec.member:
            spec.unused("average", "it is for a suite")
        if not setup.sandboxes and not setup.problems:
            cause = "nothing in this run executes a model's code"
            spec.unused("sandbox", cause, by=("template", "checks", "agent"), overrides_only=not setup.asks)
    return spec.unread.problems


def _blocks(spec: Spec, grader: Grader) -> None:
    template = spec.settings.template
    if not spec.settings.is_user_template:
        spec.unused("settings", "it is for a template of your own")
    for block in schema.TEMPLATE_BLOCKS:
        if block in grader.setup.blocks or block == template:
            continue
        if spec.settings.is_user_template and block == "judge":
            spec.unused(block, f"{template} uses no judge: it never calls self.ask_judge")
        else:
            cause = f"the {template} template uses no {block} (template={block} would)"
            spec.unused(block, cause, by=("template", "checks"))


def _grading(spec: Spec, grader: Grader) -> None:
    if grader.asks_freely:
        spec.unused("grading.overflow", f"{spec.settings.template} does its own asking, in eval_sample")
    for name in Grading.__struct_fields__:
        if name in grader.setup.grading_keys:
            continue
        if name in grader.setup.known_grading_keys:
            spec.unused(f"grading.{name}", "grading.compat switches it off", by=("template", "grading.compat"))
        else:
            spec.unused(f"grading.{name}", f"the {spec.settings.template} template does not use it")


def _fields(setup: Setup, grader: Grader, solver: Solver) -> None:
    spec, template = setup.spec, setup.spec.settings.template
    used = {*grader.setup.field_keys, *(f"data.fields.{name}" for name in (*_OF_EVERY_ROW, "evidence"))}
    for key in (f"data.fields.{name}" for name in Fields.__struct_fields__ if name != "prediction"):
        if key not in used:
            spec.unused(key, f"nothing in this {template} spec reads it", by=_CHOOSE_THE_GRADER)
    for key, what in _OF_THE_QUESTION.items():
        if setup.asks and spec.is_set(key) and key not in used and not spec.unread.problems:
            log.warning(f"{spec.where(key)}: the {template} template asks each question without its {what}.")
    if "data.fields.context" not in used and not spec.settings.is_user_template:
        spec.unused("model.context", "no judge's prompt shows a context", by=_CHOOSE_THE_GRADER)
    if solver.identity and "evidence" not in solver.fields:
        spec.unused("data.fields.evidence", "no agent searches a corpus", by=("agent",))


def _prompt(setup: Setup) -> None:
    """A spec may be both run and graded, and with or without its examples, so only an override can be idle here."""
    spec = setup.spec
    if not setup.asks:
        for key in _OF_ASKING:
            spec.unused(key, "no model is asked for recorded answers", overrides_only=True)
        return
    spec.unused("data.fields.prediction", "it names the answers for evalspec grade", overrides_only=True)
    if not spec.settings.few_shot.count and not spec.is_typed("few_shot.count"):
        for name in ("data", "select", "same", "fields", "delimiter", "separator"):
            spec.unused(f"few_shot.{name}", "few_shot.count is 0", overrides_only=True)
