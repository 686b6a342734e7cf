"""The prompts of an agent and of its tools: a user's Jinja file, or a shipped one from prompts/agent."""

from typing import Any

from evalspec.spec.files import find_prompt
from evalspec.spec.layer import Place
from evalspec.spec.yamlfile import read_text
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.shipped import PROMPTS
from evalspec.support.templating import Template


class PromptFile:
    """`examples` has a value for each variable that the prompt may use, to find its mistakes before the run.

    One that uses the variable `of_row` can only be tried on the rows themselves.
    """

    def __init__(self, name: str, place: Place, examples: dict[str, Any], of_row: str = "") -> None:
        self.path = find_prompt(name, place, PROMPTS / "agent")
        self.source = read_text(self.path)
        if not self.source.strip():
            raise EvalspecError(f"{self.path}: the file is empty. Write the prompt in it.")
        try:
            self._template = Template(self.source)
        except ValueError as error:
            raise EvalspecError(
                f"{self.path}: {error}. Put literal braces between {{% raw %}} and {{% endraw %}}."
            ) from None
        self.names = self._template.names
        if unknown := sorted(self.names - examples.keys()):
            problems = (f'{self.path}: unknown name "{name}". {did_you_mean(name, examples)}' for name in unknown)
            raise EvalspecError(*problems)
        if of_row not in self.names:
            self.render(**examples)

    def render(self, **variables: object) -> str:
        try:
            return str(self._template.render(variables))
        except ValueError as error:
            raise EvalspecError(f"{self.path}: {error}. Correct the prompt.") from None
