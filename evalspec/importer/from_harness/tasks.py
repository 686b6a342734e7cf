"""Translates one task of lm-evaluation-harness into a spec's settings, key by key."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from evalspec.data.sources import is_remote
from evalspec.importer import ROW_NUMBER
from evalspec.importer.conversion import Keys, Name, Skip, Tokens, checked
from evalspec.importer.from_harness import fields
from evalspec.importer.from_harness.catalog import Config, Defined, Function, listed
from evalspec.importer.from_harness.scoring import Metric, Pipeline, Scoring
from evalspec.importer.text import path_from
from evalspec.spec.schema import walk
from evalspec.support.jsonio import well_formed
from evalspec.support.templating import in_braces

_Files = Name | list[Name]

# These change no prompt and no score.
LABELS = ("task", "task_alias", "tag", "group", "group_alias", "metadata", "task_list")
_UNUSED = (*LABELS, "should_decontaminate", "doc_to_decontamination_query", "unsafe_code")
_NO_EQUIVALENT = {
    "class": "It is a Python class.",
    "use_prompt": "Its prompt comes from promptsource.",
    "doc_to_image": "It shows images.",
    "doc_to_audio": "It plays audio.",
}
_FILE_READERS = ("json", "csv", "parquet")
_DEFAULT_TOKENS = 256

_RANDOM_EXAMPLES = (
    "The examples are drawn at random, and not in lm-evaluation-harness's draw, so few-shot scores differ by chance."
)
_RANDOM_FILTER = "A template draws at random, here by a seed and there without one, so the prompts differ."
_REMOTE_CODE = (
    "The task asks for trust_remote_code, so the hub may have no Parquet files of its data. If not, give data=FILE."
)
_CSV = "CSV cells are text here. lm-evaluation-harness reads numbers in them, and would write 007 as 7."
_REPEATS = "Each question is asked once. The task repeats it, but the scores here use only the first answer."
_GREEDY = (
    "The task sets a temperature with do_sample: false. It is sent, as to an API there; its local models ignore it."
)


class _Examples(Struct, forbid_unknown_fields=True):
    sampler: Literal["default", "first_n"] = "default"
    split: Name | None = None
    samples: list[dict[str, Any]] | None = None
    doc_to_text: str | None = None
    doc_to_target: str | int | None = None
    doc_to_choice: fields.Choices | None = None
    gen_prefix: str | None = None
    target_delimiter: str = " "
    fewshot_delimiter: str = "\n\n"


class _Loading(Struct, forbid_unknown_fields=True):
    trust_remote_code: bool = False
    data_files: _Files | dict[str, _Files] | None = None
    revision: Name | None = None


class _Generation(Struct):
    """Any other key is sent as it is."""

    until: str | list[str] | UnsetType | None = UNSET
    max_gen_toks: Tokens | None = None
    max_new_tokens: Tokens | None = None
    max_tokens: Tokens | None = None
    max_completion_tokens: Tokens | None = None
    temperature: Annotated[float, Meta(ge=0, le=100)] = 0
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    do_sample: bool | None = None
    num_beams: int = 1


class _Task(Struct, forbid_unknown_fields=True):
    dataset_path: Name
    doc_to_text: str | int
    doc_to_target: str | int
    doc_to_choice: fields.Choices | None = None
    output_type: Literal["multiple_choice", "loglikelihood", "generate_until"] = "generate_until"
    dataset_name: Name | None = None
    dataset_kwargs: _Loading = field(default_factory=_Loading)
    test_split: Name | None = None
    validation_split: Name | None = None
    training_split: Name | None = None
    fewshot_split: Name | None = None
    description: str = ""
    gen_prefix: str = ""
    target_delimiter: str = " "
    fewshot_delimiter: str = "\n\n"
    num_fewshot: Annotated[int, Meta(ge=0)] = 0
    fewshot_config: dict[str, Any] = {}
    generation_kwargs: dict[str, Any] = {}
    repeats: int = 1
    filter_list: list[Pipeline] = []
    metric_list: list[Metric] = []


class ConvertedTask:
    """A task as a spec in the folder `to`, whose own examples go into `examples_file` there. Raises Skip.

    `notes` say how its score can differ, and `few_shot_notes` how it can once the user adds examples.
    """

    def __init__(self, defined: Defined, to: Path, examples_file: str) -> None:
        self.notes: list[str] = []
        self.few_shot_notes: list[str] = []
        self.files: dict[str, str] = {}
        self._task = task = _read(defined.config)
        self._folder, self._to, self._examples_file = defined.file.parent, to, examples_file
        self._split = task.test_split or task.validation_split
        if not self._split:
            raise Skip("It has neither a test_split nor a validation_split.")
        scoring = Scoring(task.output_type, task.metric_list, task.filter_list)
        self.notes += scoring.notes
        self.settings: Keys = {"template": scoring.template, "data": self._source(self._split)}
        self._fields = self._fields_of(
            task.doc_to_text, task.doc_to_target, task.doc_to_choice, task.gen_prefix, task.target_delimiter
        )
        self.settings["data"]["fields"] = {"id": ROW_NUMBER, **self._fields}
        self.settings["few_shot"] = self._few_shot()
        if task.output_type == "multiple_choice":
            self.settings["choice"] = self._choice()
        if task.output_type == "generate_until":
            self.settings["sampling"] = self._sampling()
        scoring.add_to(self.settings)
        self.settings = _without_unset(self.settings)
        self._check_templates()
        self.notes = list(dict.fromkeys(self.notes))

    def _source(self, split: str) -> Keys:
        task, loading = self._task, self._task.dataset_kwargs
        if not re.fullmatch(r"[\w.]+", split):
            raise Skip("A split is sliced or joined. Name one whole split, and use data.where or limit.")
        if task.dataset_path in _FILE_READERS:
            return {"path": self._local(self._file_of(split))}
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", task.dataset_path) or os.path.isdir(task.dataset_path):  # noqa: PTH112 (never raises)
            raise Skip("Its dataset_path is not OWNER/NAME on the hub. Write it so, or as json with data_files.")
        address = f"hf://datasets/{task.dataset_path}" + (f"@{loading.revision}" if loading.revision else "")
        if loading.data_files:
            return {"path": f"{address}/{self._file_of(split)}"}
        if loading.trust_remote_code:
            self.notes.append(_REMOTE_CODE)
        return {"path": address, "config": task.dataset_name, "split": split}

    def _file_of(self, split: str) -> str:
        given = self._task.dataset_kwargs.data_files
        files = listed((given if isinstance(given, dict) else {"train": given}).get(split))
        if len(files) != 1:
            raise Skip("Its data_files do not give one file or glob for each split that it uses.")
        if self._has_csv():
            self.notes.append(_CSV)
        return str(files[0])

    def _has_csv(self) -> bool:
        return self._task.dataset_path == "csv" or bool(re.search(r"\.[ct]sv\b", str(self._task.dataset_kwargs)))

    def _local(self, name: str) -> str:
        """That project starts from the working folder. A file that is only beside the task is found too."""
        if is_remote(name):
            return name
        if not name.isprintable():
            raise Skip("Its data_files hold no path.")
        path = Path(os.path.expanduser(name))
        is_beside = not os.path.exists(path) and os.path.exists(self._folder / path)  # noqa: PTH110 (never raises)
        return path_from(self._to, self._folder / path if is_beside else path)

    def _fields_of(
        self, asked: str | int, target: str | int, choices: fields.Choices | None, prefix: str | None, delimiter: str
    ) -> Keys:
        kind, cells_are_text = self._task.output_type, self._has_csv()
        if prefix:
            asked = fields.with_prefix(str(asked), delimiter, prefix)
        if kind != "multiple_choice":
            ideal = fields.option_at(target, choices) if choices and kind == "generate_until" else fields.text(target)
            return {"input": fields.text(asked), "ideal": ideal}
        if not choices:
            raise Skip("It is multiple_choice without doc_to_choice.")
        listing = in_braces(fields.options(choices))
        if fields.is_number(self._task.doc_to_text):  # each option is a context, and doc_to_text says which is right
            if prefix:
                raise Skip("It has a gen_prefix after each of several contexts.")
            ideal = fields.index(asked, choices, cells_are_text=cells_are_text)
            return {"input": in_braces(f"{fields.options(choices)} | join(' / ')"), "choices": listing, "ideal": ideal}
        ideal = fields.index(target, choices, cells_are_text=cells_are_text)
        return {"input": fields.text(asked), "choices": listing, "ideal": ideal}

    def _few_shot(self) -> Keys:
        """It is written even for no examples, so that few_shot=5 does what --num_fewshot 5 does."""
        task = self._task
        shared = ("doc_to_target", "doc_to_choice", "gen_prefix", "target_delimiter", "fewshot_delimiter")
        inherited = {key: getattr(task, key) for key in shared} | {"split": task.fewshot_split}
        shown = checked(inherited | task.fewshot_config, _Examples, "Its fewshot_config")
        block: Keys = {"count": task.num_fewshot, "format": "plain", "data": self._examples_source(shown)}
        if shown.sampler == "default":
            block["select"] = "random"
            (self.notes if task.num_fewshot else self.few_shot_notes).append(_RANDOM_EXAMPLES)
        elif shown.split != task.test_split:  # only if they are the same does that project leave the question out
            block["select"] = "fixed"
        if task.description:
            block["intro"] = fields.template(task.description)
        if not shown.gen_prefix:  # after one, a space is put only where there is none, as by default here
            block["delimiter"] = shown.target_delimiter
        if shown.fewshot_delimiter != "\n\n":
            block["separator"] = shown.fewshot_delimiter
        own = self._fields_of(
            task.doc_to_text if shown.doc_to_text is None else shown.doc_to_text,
            task.doc_to_target if shown.doc_to_target is None else shown.doc_to_target,
            shown.doc_to_choice,
            shown.gen_prefix,
            shown.target_delimiter,
        )
        block["fields"] = {key: value for key, value in own.items() if value != self._fields[key]} or None
        return block

    def _examples_source(self, shown: _Examples) -> Keys | str | None:
        """None stands for the questions themselves."""
        task = self._task
        if shown.samples and not shown.split:
            rows = (json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in shown.samples)
            self.files[self._examples_file] = well_formed("".join(rows))
            return self._examples_file
        split = shown.split or task.training_split or task.validation_split or self._split
        if not split or split == self._split:
            return None
        try:
            return self._source(split)
        except Skip as reason:
            if task.num_fewshot:
                raise
            self.few_shot_notes.append(f"Examples would come from the questions themselves, unlike there. {reason}")
            return None

    def _choice(self) -> Keys:
        task = self._task
        block: Keys = {"key": "index", "scoring": "logprob"}
        if task.target_delimiter != " ":
            block["delimiter"] = task.target_delimiter
        if fields.is_number(task.doc_to_text):
            block["continuation"] = fields.text(task.doc_to_target)
        return block

    def _sampling(self) -> Keys:
        task = self._task
        given = checked(task.generation_kwargs, _Generation, "Its generation_kwargs")
        extra = {key: value for key, value in task.generation_kwargs.items() if key not in given.__struct_fields__}
        if given.num_beams != 1 or "max_length" in extra:
            raise Skip("It generates with num_beams or max_length, which servers do not have.")
        if given.temperature and given.do_sample is False:
            self.notes.append(_GREEDY)
        if task.repeats > 1:
            self.notes.append(_REPEATS)
        tokens = given.max_gen_toks or given.max_new_tokens or given.max_tokens or given.max_completion_tokens
        stops = listed(task.fewshot_delimiter if given.until is UNSET else given.until)
        return {
            "max_tokens": tokens or _DEFAULT_TOKENS,
            # 0 is left as the default, which a model that takes no temperature may refuse without harm.
            "temperature": given.temperature or None,
            "top_p": given.top_p,
            "stop": list(filter(None, stops)) or None,
            "extra": json.loads(json.dumps(extra, default=str)) or None,
        }

    def _check_templates(self) -> None:
        """Raises Skip for one that is not valid."""
        for path, value in walk(self.settings):
            is_field = "fields" in path or path[-1:] in (("intro",), ("continuation",))
            if is_field and isinstance(value, str) and (template := fields.check(value)) and template.draws:
                self.notes.append(_RANDOM_FILTER)


def _read(config: Config) -> _Task:
    config = {key: value for key, value in config.items() if key not in _UNUSED and value is not None}
    for key, reason in _NO_EQUIVALENT.items():
        if key in config:
            raise Skip(reason)
    for key in sorted(config, key=str):
        if any(isinstance(value, Function) for _, value in walk(config[key])):
            raise Skip(f"Its {key} is Python, which is never run.")
    if config.get("output_type") == "loglikelihood_rolling":
        raise Skip("It measures the perplexity of whole documents (loglikelihood_rolling).")
    return checked(config, _Task, "The task")


def _without_unset(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_unset(item) for key, item in value.items() if item is not None}
    return list(map(_without_unset, value)) if isinstance(value, list) else value
