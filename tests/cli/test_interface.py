"""The public names, flags and keys. A release may add to these lists, and must never take from them."""

import inspect
import re
import runpy

import pytest
from project import ROOT

import evalspec
from evalspec.cli import COMMANDS, Exit, parser_of
from evalspec.support.shipped import CONF, PROMPTS

FLAGS = {
    "run": "-m --multirun --fresh --reuse --against --min --json",
    "validate": "--live --reveal",
    "grade": "--reuse --min --json",
    "show": "--where --all --wrong --errors --id --rollout --reveal --json",
    "export": "--where --format --to --sample --reveal",
    "compare": "--gate --strict --to --metric --json",
    "calibrate": "--json",
    "report": "--to --average --reveal",
    "list": "--json",
    "init": "--input --ideal --judge",
    "import": "--to --only",
}
SPEC_KEYS = """
name description defaults template data data.path data.sha256 data.fields data.fields.id data.fields.input
data.config data.split data.columns data.join data.join.path data.join.on data.join.sha256 data.fields.system
system.file few_shot.data.config few_shot.data.split few_shot.format few_shot.intro few_shot.delimiter
few_shot.separator grading.filters grading.filters[].regex grading.filters[].match grading.filters[].fallback
grading.ignore grading.ignore_punctuation
data.fields.ideal data.fields.files data.fields.prediction data.where data.decrypt data.decrypt.method
data.decrypt.columns data.decrypt.key data.private system few_shot few_shot.count few_shot.data few_shot.data.path
few_shot.data.sha256 few_shot.select few_shot.same few_shot.fields few_shot.fields.input few_shot.fields.ideal rollouts
model model.name model.label model.provider model.base_url model.api_key_env model.rpm model.api model.price
model.price.input model.price.output sampling sampling.temperature sampling.top_p sampling.max_tokens sampling.stop
sampling.extra grading grading.extract grading.extract.regex grading.mode grading.ignore_case grading.compat judge
judge.model judge.prompt judge.labels judge.marker judge.schema judge.field judge.confidence judge.confidence.field
judge.confidence.method judge.metrics judge.sampling judge.concurrency agent agent.preset agent.protocol agent.tools
agent.tools[].search agent.tools[].search.engine agent.tools[].search.url agent.tools[].search.api_key_env
agent.tools[].search.results agent.tools[].visit agent.tools[].visit.allow_hosts agent.tools[].visit.block_hosts
agent.tools[].visit.max_chars agent.tools[].visit.timeout agent.tools[].read_file agent.tools[].read_file.max_chars
agent.tools[].mcp agent.tools[].mcp.command agent.tools[].mcp.env agent.tools[].mcp.url agent.tools[].mcp.api_key_env
agent.tools[].mcp.timeout agent.max_turns agent.max_seconds agent.max_context_tokens needs_tools concurrency timeout
retries outage limit seed shard budget budget.tokens budget.usd group_by output folder demo format
code code.program code.timeout code.isolate code.cases code.function code.prelude
sandbox sandbox.command sandbox.memory_mb instructions instructions.ids
instructions.arguments calls calls.none data.fields.tools translation translation.tokenize
choice choice.key choice.scoring choice.shuffle choice.normalize choice.delimiter choice.continuation
data.fields.choices few_shot.fields.choices
metric suite average model.step track track.wandb track.mlflow track.tensorboard
model.stream model.headers model.sampling model.request model.reply model.context
agent.prompt agent.no_answer agent.cache agent.cache.path agent.cache.mode data.fields.evidence
agent.tools[].search.path agent.tools[].visit.model agent.tools[].visit.sampling agent.tools[].visit.prompt
agent.tools[].python agent.tools[].python.timeout agent.tools[].python.max_chars
grading.until grading.truncated grading.overflow model.batch
checks checks[].name checks[].template checks[].ideal checks[].grading checks[].judge checks[].schema checks[].assert
model.tool_calls checks[].criterion
checks[].where checks[].all checks[].negate checks[].weight rubric rubric.text rubric.weight rubric.tags pairwise
pairwise.run judge.scale judge.extract judge.extract.regex data.fields.turns data.fields.context data.fields.criteria
data.fields.baseline data.fields.cluster data.unattached agent.tools[].mcp.shared settings checks[].settings
agent.tools[].bash agent.tools[].bash.timeout agent.tools[].bash.max_chars environment environment.mcp
environment.mcp.command environment.mcp.env environment.mcp.url environment.mcp.api_key_env environment.mcp.shared
environment.mcp.timeout environment.ends_on environment.concurrency environment.engine environment.image
environment.build environment.build_network environment.build_timeout environment.network environment.workdir
environment.user environment.env environment.max_seconds environment.memory_mb environment.cpus environment.setup
environment.solution environment.solution.run environment.solution.copy environment.solution.env environment.verify
environment.verify.run environment.verify.copy environment.verify.reward environment.verify.timeout
environment.verify.env environment.verify.user environment.collect user user.model user.sampling user.prompt
user.opening user.stop user.tools reward reward.at_limit
"""
SUMMARY_KEYS = """
format name model path status demo closed_book shard metrics intervals bounds per_rollout causes unattached
counts counts.samples counts.rollouts counts.planned counts.graded counts.errors counts.ungraded counts.pending
counts.truncated counts.refusals counts.no_answer counts.reused counts.overflow counts.unattached counts.unanswered
headline headline.metric headline.value headline.interval headline.bounds
groups groups.*.*.samples groups.*.*.accuracy groups.*.*.interval groups.*.*.headline groups.*.*.headline.value
groups.*.*.headline.interval
behavior behavior.turns behavior.tool_calls behavior.answer_chars behavior.think_chars behavior.assistant_tokens
behavior.tokens_per_message behavior.no_answer_tag behavior.over_long behavior.assistant_tokens_estimated
behavior.tool_calls_by_name behavior.termination behavior.correct_only behavior.correct_only.turns
behavior.correct_only.tool_calls behavior.correct_only.answer_chars behavior.correct_only.think_chars
behavior.correct_only.assistant_tokens behavior.correct_only.tokens_per_message behavior.correct_only.no_answer_tag
behavior.correct_only.over_long behavior.correct_only.assistant_tokens_estimated
behavior.correct_only.tool_calls_by_name behavior.correct_only.termination
usage usage.*.requests usage.*.input_tokens usage.*.output_tokens usage.*.usd usage.*.unmetered
usage.*.estimated_tokens usage.*.cached_tokens
cache cache.hits cache.paid against against.path against.samples against.decision against.interval
provenance provenance.version provenance.data_digest provenance.grader provenance.judge provenance.others
provenance.answered provenance.model provenance.model.name provenance.model.label provenance.model.reported
provenance.model.urls provenance.model.adjusted provenance.model.price provenance.model.prompt provenance.model.tools
provenance.model.unknown_finish_reasons provenance.model.hosts provenance.model.defaults
"""
SHIPPED = """
browsecomp-en browsecomp-zh gaia gaia-official gsm8k hle mmlu simpleqa trivia webwalker xbench-deepsearch
bfcl humaneval ifeval livecodebench mbpp
arc-challenge gpqa-diamond hellaswag lambada mmlu-logprob mmlu-pro winogrande
chat base embedded research equivalence extraction extraction-zh factuality
deepresearch harbor shop
default-judge aime24 aime25 math500 mgsm bbh mmmu-pro
arena-hard frames healthbench criterion faithfulness pairwise rating
"""
MEMBERS = {
    "Eval": "grade prompt eval_sample ask ask_judge run needs_ideal reuse_grades",
    "Sample": "id input messages question ideal ideals row",
    "Answer": "id text reply reasoning termination transcript verification",
    "Grade": "answer_id correct reason score",
    "Run": "rows",
}
ROW_KEYS = """
id rollout input ideal prediction correct status extracted score label confidence reason values error termination groups
input_tokens output_tokens form reasoning prompt transcript
checks logprobs
turns tool_calls seconds tools collected verification
"""


def test_python_names_and_arguments():
    assert set(evalspec.__all__) == {
        *MEMBERS,
        "EvalspecError",
        "__version__",
        "grader",
        "load_run",
        "run",
        "run_async",
        "run_suite",
    }
    for name, members in MEMBERS.items():
        assert set(members.split()) <= set(dir(getattr(evalspec, name)))
    for function in (evalspec.run, evalspec.run_async, evalspec.run_suite):
        assert list(inspect.signature(function).parameters)[:3] == ["spec", "overrides", "fresh"]
    assert list(inspect.signature(evalspec.grader).parameters) == ["spec", "overrides"]
    assert {"grade", "grade_async", "reward", "compute_score", "close"} <= set(dir(evalspec.grader("trivia")))
    assert evalspec.Grade.__struct_fields__[:4] == tuple(MEMBERS["Grade"].split())
    run = evalspec.load_run(path=next((ROOT / "tests/format1/runs/judged").iterdir()))
    assert set(ROW_KEYS.split()) <= next(run.rows(reveal=True)).keys()


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() | FLAGS.keys()))
def test_a_command_has_its_flags_and_an_example(command):
    text = parser_of(command).format_help()
    assert set(FLAGS[command].split()) <= set(re.findall(r"-[\w-]+", text.partition("examples:")[0]))
    assert f"evalspec {command}" in text.partition("examples:")[2]


@pytest.mark.parametrize(("name", "keys"), [("spec", SPEC_KEYS), ("summary", SUMMARY_KEYS)], ids=["spec", "summary"])
def test_keys(name, keys):
    listed = runpy.run_path(str(ROOT / "docs/generate.py"))["keys"](name)
    assert {key.name for key in listed} == set(keys.split())


def test_exit_codes_and_shipped_names():
    assert list(Exit) == [0, 1, 2, 3, 130]
    assert set(SHIPPED.split()) <= {path.stem for path in [*CONF.rglob("*.yaml"), *PROMPTS.glob("*.jinja")]}
