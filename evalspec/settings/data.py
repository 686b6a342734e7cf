"""The keys that say where the questions and the examples are."""

from typing import Annotated, Literal

from msgspec import Meta

from evalspec.settings.kinds import ALWAYS, LITERAL, UNIQUE, Block, Column, RelativePath, Text, Verbatim, matching

Sha256 = Annotated[str, matching("^[0-9a-fA-F]{64}$", "Give 64 hexadecimal digits.")]


class Source(Block, frozen=True):
    shorthand = "path"

    path: RelativePath
    """A file, glob, https:// URL or hf://datasets/OWNER/NAME[/PATH]. Relative to the spec; in an override, to the
    working folder. Overriding it drops config, split and sha256."""
    config: Text | None = None
    """The config of hf://datasets/OWNER/NAME. By default its only one, or default."""
    split: Text | None = None
    """Its split, such as test. By default its only one."""
    sha256: Sha256 | None = None
    """The file's SHA-256."""


class Join(Block, frozen=True):
    path: RelativePath
    """That file, named and overridden as data.path is."""
    on: Column
    """The column that pairs the two files' rows."""
    sha256: Sha256 | None = None
    """The file's SHA-256."""


class Fields(Block, frozen=True):
    id: Column | None = None
    """The row's name. By default the column id, else its number from 0, which {{ none }} always gives."""
    input: Column | None = None
    """The question, as text or chat messages. By default the column input, question or prompt."""
    ideal: Column | None = None
    """The right answer, or a list of alternatives. By default the column ideal, answer or target."""
    system: Column | None = None
    """The row's own system message. Where it is empty, system applies."""
    choices: Column | None = None
    """For template: choice, the list of options."""
    files: Column | None = None
    """Attachments: files in the data's folder, data: URIs, or Parquet's bytes and {bytes, path}. <image N> in the
    question or an option places the N-th image."""
    tools: Column | None = None
    """The functions that template: calls offers."""
    evidence: Column | None = None
    """The id or ids of the corpus's documents that an agent should find. Gives recall."""
    turns: Column | None = None
    """Further user messages, each sent after the reply to the one before. The last reply is the answer."""
    context: Column | None = None
    """What the answer should rest on, for a judge: a text or a list of passages."""
    criteria: Column | None = None
    """For template: rubric, a list of texts or of objects."""
    baseline: Column | None = None
    """For template: pairwise, the answer to compare with."""
    cluster: Column | None = None
    """Rows that share this value are not independent. Intervals and paired tests count clusters."""
    prediction: Column | None = None
    """The recorded answer, for evalspec grade. By default prediction, else the last assistant message."""


class Decrypt(Block, frozen=True):
    columns: Annotated[list[str], Meta(min_length=1)]
    """The encrypted columns."""
    method: Literal["sha256-xor", "xor"] = "sha256-xor"
    """sha256-xor (BrowseComp) or xor (xbench)."""
    key: Text = "canary"
    """The canary's column."""


class Data(Source, frozen=True):
    columns: Annotated[list[Text], Meta(min_length=1), UNIQUE, LITERAL] | None = None
    """Names for the columns of a table that has no header."""
    join: Join | None = None
    """More columns for each row, from a second file."""
    fields: Annotated[Fields, ALWAYS] = Fields()
    """Where a row keeps each part: a column, a dotted path, or a Jinja template over the row."""
    where: Verbatim | None = None
    """A Jinja expression that a row must meet to be kept."""
    decrypt: Decrypt | None = None
    """Columns that are encrypted with the row's canary. Their text is private."""
    unattached: Literal["ask"] | None = None
    """ask asks a question whose attachment cannot be given, which is otherwise refused."""
    private: bool = False
    """Keeps questions and answers out of show, export and report, unless --reveal is given."""


class ExampleFields(Block, frozen=True):
    input: Column | None = None
    """The example's question."""
    choices: Column | None = None
    """The example's options."""
    ideal: Column | None = None
    """The reply that it shows."""


class FewShot(Block, frozen=True):
    shorthand = "count"

    count: Annotated[int, Meta(ge=0)]
    """The number of examples."""
    data: Source | None = None
    """The examples. By default the data itself."""
    select: Literal["first", "fixed", "random"] = "first"
    """first takes the first rows but the sample's own, fixed even that, and random draws for each sample, by seed."""
    format: Literal["chat", "plain"] | None = None
    """chat (the default) shows each example as two turns, and plain as running text."""
    intro: Verbatim | None = None
    """With plain: Jinja on the sample's row that opens the prompt, even without examples."""
    delimiter: Annotated[str, LITERAL] | None = None
    """With plain: what joins an example's question and answer. By default a space, unless there is one."""
    separator: Annotated[str, LITERAL] | None = None
    """With plain: what follows each example. By default an empty line."""
    same: Text | None = None
    """A column. Each sample gets examples that share its value."""
    fields: ExampleFields = ExampleFields()
    """Where an example keeps each part. By default as in data.fields."""
