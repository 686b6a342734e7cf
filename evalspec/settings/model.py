"""The keys that say which model is asked, and how."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from evalspec.settings.kinds import (
    KEEP_NULL,
    LITERAL,
    SECRET,
    UNIQUE,
    WHOLE,
    Block,
    Count,
    Text,
    Url,
    Variable,
    Verbatim,
    written_as,
)

Api = Literal["chat", "completions", "responses", "messages"]
Dollars = Annotated[float, Meta(ge=0)]


class SamplingKeys(Block, frozen=True):
    """For the schema alone. A request tells a key that is null from one that is unset, so the block stays a mapping."""

    temperature: Annotated[float, Meta(ge=0)] | None = None
    """By default 0 for one rollout and for a judge, and 0.6 for more rollouts."""
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    """The share of the probability from whose likeliest tokens one is drawn."""
    max_tokens: Count | None = None
    """The most tokens in a reply. Unset, the server decides; with api: completions it is 512, and with api: messages
    all that the model takes, up to 128,000. A reply that such a default cuts is an error."""
    stop: Annotated[Text | list[Text], LITERAL] | None = None
    """Text that ends a reply."""
    extra: dict[str, Any] | None = None
    """More keys of the request, sent as given."""


Sampling = Annotated[dict[str, Any], written_as(SamplingKeys), KEEP_NULL]


class Price(Block, frozen=True):
    input: Dollars
    """The price of prompt tokens."""
    output: Dollars
    """The price of generated tokens."""


class ModelSettings(Block, frozen=True):
    shorthand = "name"

    name: Text
    """The name that the API knows, a preset in model/, local:REPO_OR_FILE, python:module:function, or a name after
    anthropic:, azure:, deepseek:, gemini:, ollama: or openrouter:."""
    label: Text | None = None
    """Tells apart checkpoints served under one name. It names the run, and answers are kept per label."""
    step: Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0)] | None = None
    """A checkpoint's step, for curves and trackers, in no key. By default the number in which models' names differ."""
    provider: Literal["openai", "compatible", "local", "python", "http"] | None = None
    """How the model is reached. By default it follows from name and base_url."""
    base_url: Url | Annotated[list[Url], Meta(min_length=1), UNIQUE] | None = None
    """The server's address, or a list of them for a pool."""
    api_key_env: Variable | None = None
    """The key's environment variable. Without it, a base_url gets no key."""
    rpm: Annotated[float, Meta(gt=0)] | None = None
    """The most requests to start in a minute."""
    api: Api = "chat"
    """The API to call. completions is for base models, and messages is Anthropic's."""
    stream: bool | None = None
    """Streams replies, so that no gateway cuts a long one. timeout then counts silence."""
    batch: bool | None = None
    """Uses OpenAI's Batch API, which costs half and may take a day."""
    headers: Annotated[dict[str, Annotated[str | int, SECRET]], SECRET] | None = None
    """More HTTP headers. Their values are secret, and never stored."""
    sampling: Sampling | None = None
    """The model's own generation settings, with the same keys as sampling, which wins over them."""
    request: Annotated[dict[str, Any] | list[Any] | str, LITERAL, WHOLE] | None = None
    """For provider http: the JSON body, whose texts are Jinja templates on question, messages, row and previous, the
    conversation's last response. ${oc.env:NAME} sends a variable."""
    reply: Verbatim | None = None
    """For provider http: the path of the reply in the response, such as result.0.text."""
    context: Verbatim | None = None
    """For provider http: the path of what the reply rests on, which a judge sees as context."""
    tool_calls: Verbatim | None = None
    """For provider http: the path of the calls that it made, as {name, arguments} or in the chat API's form."""
    price: Price | None = None
    """US dollars per million tokens, cached and batched ones too. By default a hosted model's list price."""

    @property
    def urls(self) -> list[str]:
        return [self.base_url] if isinstance(self.base_url, str) else self.base_url or []
