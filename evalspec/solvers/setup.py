"""What a solver or a template is built from."""

import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from evalspec.core.halt import Halt
from evalspec.models import openrouter
from evalspec.models.model import Model
from evalspec.models.prices import price_of
from evalspec.models.provider import ModelSetup, Provider
from evalspec.models.providers import make_provider, provider_of
from evalspec.models.sampling import Sampling
from evalspec.settings.model import Api, ModelSettings
from evalspec.solvers.prompt import Prompter
from evalspec.spec.load import Spec
from evalspec.support.errors import EvalspecError, log
from evalspec.support.services import prefix_of

if TYPE_CHECKING:
    from evalspec.sandbox import Sandbox

_OURS_TO_SEND = ("model", "messages", "prompt", "input", "stream", "n")


@dataclass
class Setup:
    """A `dry` plan is only looked at: it needs no key, and imports no code that the spec names.

    Mistakes added to `problems` are reported together. `models` has all that the run may ask, by their role.
    """

    spec: Spec
    prompter: Prompter
    dry: bool = False
    asks: bool = True  # False when recorded answers are graded
    judge_role: str = "judge"  # a check with a judge of its own has another
    halt: Halt = field(default_factory=Halt)
    problems: list[str] = field(default_factory=list)
    models: dict[str, Model] = field(default_factory=dict)
    sandboxes: list["Sandbox"] = field(default_factory=list)  # empty until something needs one

    def model(
        self,
        key: str,
        settings: ModelSettings,
        role: str,
        *,
        sampling: dict[str, Any],
        concurrency: int | None = None,
        temperature: float = 0,
        api: Api | None = None,
    ) -> Model:
        """The model that a key such as judge.model names. Its usage is counted and shown under `role`.

        `temperature` is the default one, and `api` replaces the spec's at a server that the spec names.
        """
        run = self.spec.settings
        if api and settings.base_url:
            settings = replace(settings, api=api)
        provider = self._provider(key, settings)
        self._report_ignored(provider, sampling)
        self._check(provider.setup, sampling)
        until = (run.grading.until if key == "model" else None) or []
        ends = [until] if isinstance(until, str) else until
        to_send = Sampling(sampling, settings.api, temperature, ends)
        self.models[role] = Model(provider, to_send, self.halt, run, concurrency or run.concurrency)
        return self.models[role]

    def sandbox(self) -> "Sandbox":
        """The run's one sandbox. Whoever uses it calls its `open`."""
        from evalspec.sandbox import Sandbox  # slow to import

        if not self.sandboxes:
            settings = self.spec.settings.sandbox
            try:
                self.sandboxes.append(Sandbox(settings.command, settings.memory_mb))
            except ValueError:
                place = self.spec.where("sandbox.command")
                raise EvalspecError(f"{place}: a quote in sandbox.command is not closed. Close it.") from None
        return self.sandboxes[0]

    def second_role(self, model: Model, role: str) -> Model:
        """The same model, servers and limits, with the usage of these requests counted and shown apart."""
        self.models[role] = copy.copy(model)
        return self.models[role]

    def _provider(self, key: str, settings: ModelSettings) -> Provider:
        spec = self.spec
        place = spec.where(f"{key}.name")
        folder, run = spec.folder_of(f"{key}.name"), spec.settings
        provider = make_provider(ModelSetup(key, settings, place, folder, run.timeout, run.private))
        try:
            if not (self.dry and provider.runs_user_code):
                provider.prepare()
        except EvalspecError as error:
            if self.dry:
                log.warning(str(error))
            else:
                self.problems.extend(error.problems)
        return provider

    def _report_ignored(self, provider: Provider, sampling: dict[str, Any]) -> None:
        key = provider.setup.key
        cause = f"the {provider_of(provider.setup.settings)} provider does not use it"
        by = [f"{key}.{name}" for name in ("name", "provider", "batch")]
        for ignored in provider.ignores:
            setting = key.removesuffix("model") + ignored
            if ignored != "sampling":
                self.spec.unused(setting, cause, by)
                continue
            for name in sampling:
                self.spec.unused(f"{setting}.{name}", cause, by)
                self.spec.unused(f"{key}.sampling.{name}", cause, by)

    def _check(self, model: ModelSetup, sampling: dict[str, Any]) -> None:
        spec, key, settings = self.spec, model.key, model.settings
        if spec.settings.budget.usd and not (openrouter.serves(model) or price_of(settings)):
            self.problems.append(
                f"{spec.where('budget.usd')}: a budget in dollars needs {key}.price, since that model has no "
                "list price. Add its input and output rates."
            )
        if settings.base_url and (prefix := prefix_of(settings.name)):
            log.warning(f'{key}.base_url is set, so "{prefix}:" names no service, and is sent as part of the name.')
        for name in _OURS_TO_SEND:
            if name in (sampling.get("extra") or ()):
                place = spec.where(f"{key.removesuffix('model')}sampling.extra.{name}")
                self.problems.append(f"{place}: evalspec sets {name} itself. Remove it (rollouts gives more answers).")
