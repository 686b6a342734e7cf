"""A spec's settings as typed values. The schema and the reference page are generated from them."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from evalspec.settings.agent import AgentSettings, UserSettings
from evalspec.settings.data import Data, FewShot
from evalspec.settings.environment import EnvironmentSettings
from evalspec.settings.grading import Check, Grading, JudgeSettings, SandboxSettings
from evalspec.settings.kinds import (
    ALWAYS,
    LITERAL,
    REQUIRED,
    Block,
    Concurrency,
    Count,
    RelativePath,
    Seconds,
    Text,
    Verbatim,
    mark,
    matching,
    written_as,
)
from evalspec.settings.model import ModelSettings, Sampling


class SystemFile(Block, frozen=True):
    file: RelativePath
    """A text file that holds the message."""


class BudgetSettings(Block, frozen=True):
    tokens: Count | None = None
    """Input and output tokens."""
    usd: Annotated[float, Meta(gt=0)] | None = None
    """US dollars. Needs a price for each model."""


class Track(Block, frozen=True):
    wandb: Text | None = None
    """A project of Weights & Biases, or ENTITY/PROJECT."""
    mlflow: Text | None = None
    """An experiment of MLflow."""
    tensorboard: Text | None = None
    """A folder for TensorBoard, relative to the working folder."""


class Settings(Block, frozen=True):
    name: Text = ""
    """The benchmark's name. By default the file's stem."""
    description: Verbatim = ""
    """What the benchmark measures, in one line."""
    defaults: list[str | dict[str, Any]] | None = None
    """Specs to inherit from, beside this one or shipped. Later ones win. This file is last, unless _self_ places it."""
    suite: Annotated[list[Text | dict[str, Any]], Meta(min_length=1)] | None = None
    """A suite's specs or suites: names, paths or {spec: NAME, KEY: VALUE}. The file's other keys override theirs."""
    average: Literal["benchmarks", "questions"] | None = None
    """What has equal weight in a suite's average. By default benchmarks."""
    template: Annotated[str, REQUIRED] = ""
    """How an answer is graded: a shipped template, or your own class or function as package.module:name."""
    settings: dict[str, Any] = {}
    """Values for the typed fields of your own template."""
    data: Annotated[Data, REQUIRED] = Data("")
    """The questions. A bare value is the path."""
    system: Annotated[str, written_as(Text | SystemFile), LITERAL] | None = None
    """A system message for rows without their own, sent as written."""
    few_shot: FewShot = FewShot(0)
    """Worked examples, put just before the last message. A bare value is the count."""
    rollouts: Annotated[int, Meta(ge=1, le=10_000)] = 1
    """How many times each question is asked."""
    sampling: Annotated[Sampling, ALWAYS] = {}
    """Generation settings. null leaves a key out of the request."""
    model: ModelSettings = ModelSettings("")
    """The model under test. A bare value is its name."""
    grading: Annotated[Grading, ALWAYS] = Grading()
    """How the answer is picked out and compared."""
    judge: JudgeSettings | None = None
    """The judge of the templates judge, rubric, pairwise and checks. A bare value is the model."""
    checks: Annotated[list[Check], Meta(min_length=1)] | None = None
    """For template: checks, the graders of each answer. A check may also have the block of its template's settings."""
    agent: AgentSettings | None = None
    """Makes each rollout a loop of model turns and tool calls. A bare value is a preset."""
    environment: EnvironmentSettings | None = None
    """State that an agent changes, made anew for each rollout: a container, or an MCP server. It implies an agent."""
    user: UserSettings | None = None
    """A model that plays the user, with the row's input as its private brief. A bare value is the model."""
    sandbox: SandboxSettings = SandboxSettings()
    """Where code that a model wrote is run."""
    needs_tools: bool = False
    """The benchmark is meant for agents, so a run without tools is labelled closed-book."""
    concurrency: Concurrency = 20
    """The most requests in flight."""
    timeout: Seconds = 600
    """Seconds for a whole request, not counting its time in the queue. With model.stream, seconds of silence."""
    retries: Annotated[int, Meta(ge=0)] = 8
    """Further tries of a request after a passing fault."""
    outage: Annotated[float, Meta(ge=0)] = 180
    """Seconds that a server lost in mid-run gets to come back."""
    limit: Count | None = None
    """Asks only this many questions, drawn at random by seed."""
    seed: int = 123
    """Seeds the order of the questions, the choice of few-shot examples and choice.shuffle."""
    shard: Annotated[str, matching("^[1-9][0-9]*/[1-9][0-9]*$", "Write it as K/N, such as 2/8.")] | None = None
    """K/N: asks the K-th of N parts of the questions."""
    budget: BudgetSettings = BudgetSettings()
    """Stops the run once model and judge together have spent this much, earlier invocations included."""
    metric: Text | None = None
    """The headline, for ranking, groups, compare, --gate, --against and --min. By default chrf for translation; score
    for rubric, pairwise and wherever grades are fractions; else accuracy."""
    group_by: Annotated[Text | list[Text] | dict[str, Text], LITERAL] | None = None
    """Columns, dotted paths or {name: Jinja} to break the score down by. A list counts its row under each item."""
    output: Text = "runs"
    """The folder of all runs, relative to the working folder."""
    folder: Text | None = None
    """This benchmark's folder inside output; by default name. Specs that share it share their answers."""
    track: Track | None = None
    """Trackers to which a complete run logs its metrics, as BENCHMARK/METRIC at the model's step."""
    demo: Annotated[dict[str, Any], mark("$ref", "#")] | None = None
    """Overrides of any keys, for when no model is named."""
    format: Literal[1] | None = None
    """The spec format's version, which only run folders need state."""

    @property
    def private(self) -> bool:
        return self.data.private or bool(self.data.decrypt)

    @property
    def default_temperature(self) -> float:
        """At 0, rollouts would be near copies."""
        return 0.6 if self.rollouts > 1 else 0

    @property
    def reads_reward(self) -> bool:
        return self.template == "reward" or any(check.template == "reward" for check in self.checks or ())

    @property
    def is_user_template(self) -> bool:
        return ":" in self.template
