"""A local collection of documents, searched with tantivy's BM25."""

import asyncio
import functools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from evalspec.data.fields import as_label
from evalspec.data.formats import read_rows
from evalspec.data.sources import locate
from evalspec.support import jsonio
from evalspec.support.disk import cache_dir, files_digest, holding
from evalspec.support.errors import EvalspecError, log, require
from evalspec.support.limits import MB
from evalspec.support.templating import find_column
from evalspec.support.terminal import progress_bar

SCHEME = "corpus://"
SNIPPET_CHARS = 400

# Part of an index's folder name. Raise it when the fields or the splitting of words change.
_INDEX_VERSION = 1
# The later names are those of BrowseComp-Plus, BEIR and Pyserini.
_COLUMNS = {"id": ("id", "docid", "_id", "doc_id"), "title": ("title",), "text": ("text", "contents", "content")}
_SEARCHED = ("title", "text")
# Scripts that put no spaces between words are indexed character by character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[{_UNSPACED}]|[\w--[_{_UNSPACED}]]+"
_DOCUMENTS_A_STEP = 500
_WRITER_BYTES = 256 * MB
_SPARE_HITS = 50  # fetched beyond those asked for, to order ties
_ids_by_digest: dict[str, frozenset[str]] = {}  # so that the jobs of a sweep read a corpus once


@dataclass(frozen=True)
class Document:
    id: str
    title: str
    text: str

    @property
    def url(self) -> str:
        return SCHEME + quote(self.id, safe="/:")


class Corpus:
    """`source` is a path, a glob or an address, in any of the data formats. `open` indexes it, unless that is done."""

    def __init__(self, source: str) -> None:
        self._source, self._paths = source, locate(source)
        problems: list[str] = []
        if not next(self._read(problems), None):  # wrong columns show in the first row; `open` checks the rest
            raise EvalspecError(
                *problems or [f"{source}: the corpus has no documents. Add some, or name another file."]
            )
        hashes = [_sha256(path, path.stat().st_mtime_ns, path.stat().st_size) for path in self._paths]
        self.digest = jsonio.digest(hashes)
        self.folder = cache_dir() / "corpora" / f"{self.digest}-{_INDEX_VERSION}"

    def ids(self) -> frozenset[str]:
        """Reads it all, and raises EvalspecError for any mistake in it."""
        if self.digest not in _ids_by_digest:
            problems: list[str] = []
            ids = frozenset(document.id for document in self._read(problems))
            if problems:
                raise EvalspecError(*problems)
            _ids_by_digest[self.digest] = ids
        return _ids_by_digest[self.digest]

    async def open(self) -> None:
        self._tantivy = tantivy = require("tantivy", "agent")
        self._analyzer = (
            tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.regex(_WORD))
            .filter(tantivy.Filter.lowercase())
            .filter(tantivy.Filter.ascii_fold())
            .filter(tantivy.Filter.stemmer("english"))
            .build()
        )
        try:
            if not self.folder.is_dir():
                self.folder.parent.mkdir(parents=True, exist_ok=True)
                async with holding(self.folder.with_suffix(".lock")):
                    if not self.folder.is_dir():  # or another job built it meanwhile
                        await self._build()
            index = tantivy.Index.open(str(self.folder))
            index.register_tokenizer("words", self._analyzer)
            self._schema, self._searcher = index.schema, index.searcher()
        except (OSError, ValueError) as error:
            raise EvalspecError(
                f"{self._source}: its index {self.folder} cannot be written or read ({error}). "
                "Delete that folder, or set EVALSPEC_CACHE to one with room."
            ) from None

    def search(self, query: str, count: int) -> list[tuple[Document, str]]:
        """The best documents, each with a snippet. The query is only words: no character in it is an operator."""
        tantivy, searcher = self._tantivy, self._searcher
        terms = [
            (tantivy.Occur.Should, tantivy.Query.term_query(self._schema, field, word, "freq"))
            for word in dict.fromkeys(self._analyzer.analyze(query))
            for field in _SEARCHED
        ]
        any_term = tantivy.Query.boolean_query(terms)
        snippets = tantivy.SnippetGenerator.create(searcher, any_term, self._schema, "text")
        snippets.set_max_num_chars(SNIPPET_CHARS)
        matches = []
        for address in self._best(any_term, count):
            stored = searcher.doc(address)
            document = _from_index(stored)
            snippet = document.text[:SNIPPET_CHARS]
            if len(document.text) > SNIPPET_CHARS:
                snippet = snippets.snippet_from_doc(stored).fragment() or snippet
            matches.append((document, " ".join(snippet.split())))
        return matches

    def _best(self, query: Any, count: int) -> list[Any]:
        """The best documents' addresses. Ties go by the corpus's order, as the index's can differ between machines."""
        hits = self._searcher.search(query, count + _SPARE_HITS, count=False).hits
        scores = [round(score, 4) for score, _ in hits]
        addresses = [address for _, address in hits]
        numbers = self._searcher.fast_field_values("number", addresses)
        order = sorted(range(len(hits)), key=lambda at: (-scores[at], numbers[at]))
        return [addresses[at] for at in order[:count]]

    def find(self, name: str) -> Document | None:
        """The document with this URL or id."""
        wanted = unquote(name.removeprefix(SCHEME)) if name.startswith(SCHEME) else name
        hits = self._searcher.search(self._tantivy.Query.term_query(self._schema, "id", wanted, "basic"), 1).hits
        return _from_index(self._searcher.doc(hits[0][1])) if hits else None

    async def _build(self) -> None:
        """Writes the index under another name first, so that a killed build is never taken for a whole one."""
        total = len(await asyncio.to_thread(self.ids))  # so that a mistake in the last row shows at once
        log.info(f"Indexing the {total:,} documents of {self._source}. This is done once.")
        draft = self.folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        fields = self._tantivy.SchemaBuilder()
        fields.add_unsigned_field("number", fast=True)
        fields.add_text_field("id", stored=True, tokenizer_name="raw", index_option="basic")
        for name in _SEARCHED:
            fields.add_text_field(name, stored=True, tokenizer_name="words", index_option="freq")
        index = self._tantivy.Index(fields.build(), str(draft))
        index.register_tokenizer("words", self._analyzer)
        writer = index.writer(_WRITER_BYTES)
        documents = enumerate(self._read([]))

        def add_some() -> None:
            for number, document in islice(documents, _DOCUMENTS_A_STEP):
                entry = self._tantivy.Document(id=document.id, title=document.title, text=document.text)
                entry.add_unsigned("number", number)
                writer.add_document(entry)

        with progress_bar("Indexing", total) as show:
            for done in range(0, total, _DOCUMENTS_A_STEP):
                show(done)
                await asyncio.to_thread(add_some)
            await asyncio.to_thread(writer.commit)
            await asyncio.to_thread(writer.wait_merging_threads)
        draft.rename(self.folder)

    def _read(self, problems: list[str]) -> Iterator[Document]:
        ids: set[str] = set()
        for path in self._paths:
            for line, row in read_rows(path, problems, [name for names in _COLUMNS.values() for name in names]):
                try:
                    document = _from_row(row)
                    if document.id in ids:
                        raise ValueError(f'the id "{document.id}" is already used. Rename one of them')
                except ValueError as error:
                    raise EvalspecError(*problems, f"{path}:{line}: {error}.") from None
                ids.add(document.id)
                yield document


def _column(row: dict[str, Any], field: str) -> Any:
    """The value of the id, the title or the text, under any of its names."""
    for name in _COLUMNS[field]:
        if column := find_column(row, name):
            if isinstance(row[column], list | dict):
                raise ValueError(f'"{column}" is a list or an object. Make it text')
            return row[column]
    if field == "title":
        return ""
    raise ValueError(f'a document needs "{field}", but this one has: {", ".join(row)}. Add or rename a column')


def _from_row(row: dict[str, Any]) -> Document:
    id_, title, text = (as_label(_column(row, field)) for field in _COLUMNS)
    if not id_:
        raise ValueError("the id is empty. Give the document one")
    return Document(id_, " ".join(title.split()), text)


def _from_index(stored: Any) -> Document:
    return Document(stored.get_first("id"), stored.get_first("title"), stored.get_first("text"))


def as_ids(value: object) -> tuple[str, ...]:
    """A row's evidence: an id, or a list of ids or of documents, which a table's cell holds as JSON."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        import json5

        value = json5.loads(value)
    items = value if isinstance(value, list) else [value]
    ids = (as_label(_column(item, "id") if isinstance(item, dict) else item) for item in items)
    return tuple(dict.fromkeys(filter(None, ids)))


@functools.cache
def _sha256(path: Path, modified: int, size: int) -> str:
    """Cached for as long as the file stays the same, because each job of a sweep asks."""
    return files_digest([path])
