"""Data sets on the Hugging Face hub: their addresses and the files in them."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from evalspec.data import cache, download, splits
from evalspec.data.hub_access import EXPORT, NAME_FILES, endpoint
from evalspec.support import jsonio, limits
from evalspec.support.errors import EvalspecError, did_you_mean
from evalspec.support.secrets import redact

if TYPE_CHECKING:
    import httpx2

WILDCARD = re.compile(r"[*?\[]")
_ADDRESS = re.compile(
    r"(?i:hf)://(?:datasets/)?+(?P<repo>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/convert/[\w.-]+|refs/pr/\d+|[^/]+))?+(?:/(?P<path>.*[^/])?)?"
)
# No split has "-" in its name.
_EXPORTED_FILE = re.compile(r"(?P<partial>partial-)?(?P<split>[^/-]+)(?:-part\d+)?/[^/]+\.parquet")
_MOST_PAGES = 1000


@dataclass(frozen=True)
class File:
    """A file, or a glob of files, in a data set. With no `path`, it is the whole data set."""

    repo: str
    revision: str
    path: str

    @property
    def url(self) -> str:
        return f"{endpoint()}/datasets/{self.repo}/resolve/{quote(self.revision, safe='')}/{quote(self.path)}"


def parse(source: str, default_revision: str = "main") -> File:
    match = _ADDRESS.fullmatch(source)
    if not match or not is_plain_path(unquote(source.partition("://")[2]).removesuffix("/")):
        raise EvalspecError(f"{source}: not a file on the hub. Write hf://datasets/OWNER/NAME[@REVISION]/PATH.")
    return File(match["repo"], unquote(match["revision"] or default_revision), match["path"] or "")


def is_data_set(source: str) -> bool:
    """Whether the source names a whole data set, and no file in it."""
    match = _ADDRESS.fullmatch(source)
    return match is not None and not match["path"]


def names_commit(source: str) -> bool:
    """Whether the address is of a commit, whose files never change."""
    match = _ADDRESS.fullmatch(source)
    return bool(match and re.fullmatch("[0-9a-f]{40}", match["revision"] or ""))


def is_plain_path(path: str) -> bool:
    """Whether a path stays inside the folder that it starts from."""
    return not {"", ".", ".."}.intersection(re.split(r"[/\\]", path))


def expand(pattern: File, *, is_pinned: bool) -> list[File]:
    """The files that a glob matches."""
    if not WILDCARD.search(pattern.path):
        return [pattern]
    paths = cache.listing(pattern.url, partial(_glob, pattern), is_pinned=is_pinned)
    return [replace(pattern, path=path) for path in paths]


def split_files(source: str, config: str | None, split: str | None, *, is_pinned: bool) -> list[File]:
    """The files of one split of a data set. A name may be left out where there is only one.

    The hub exports only the latest revision to Parquet, so any other is read from the data set's own files.
    """
    if not is_data_set(source):
        raise EvalspecError(
            f"{redact(source)}: config and split pick a part of a data set on the hub. "
            "Remove them, or write the path as hf://datasets/OWNER/NAME."
        )
    root = parse(source, default_revision=EXPORT)
    find = partial(_exported_paths if root.revision == EXPORT else _own_paths, source, root, config, split)
    paths = cache.listing(f"{root.url}#{config}/{split}", find, is_pinned=is_pinned)
    return [replace(root, path=path) for path in paths]


def _own_paths(source: str, root: File, config: str | None, split: str | None) -> list[str]:
    paths = _list(root, "", "file", recursive=True)
    if f"{root.repo.partition('/')[2]}.py" in paths:
        raise EvalspecError(f"{source}: at this revision a script decides what each split holds. {NAME_FILES}")
    card, _ = _get(replace(root, path="README.md").url) if "README.md" in paths else (b"", "")
    try:
        layout = splits.layout_of(paths, card.decode("utf-8-sig"))
    except ValueError as error:
        raise EvalspecError(f"{source}: the configs in its README.md cannot be read ({error}). {NAME_FILES}") from None
    config = _choose(source, "config", config, sorted(layout))
    split = _choose(source, "split", split, sorted(layout[config]))
    chosen = layout[config][split]
    if split.startswith("partial-") or len({Path(path.removesuffix(".gz")).suffix for path in chosen}) != 1:
        raise EvalspecError(f'{source}: the files of the split "{split}" are not one whole set. {NAME_FILES}')
    return chosen


def _get(url: str) -> tuple[bytes, str]:
    """A reply's body, and the next page's URL or nothing."""

    def read(response: "httpx2.Response") -> tuple[bytes, str]:
        following = response.links.get("next", {}).get("url")
        body = b"".join(download.chunks(url, response, limits.REPLY_BYTES))
        return body, str(response.url.join(following)) if following else ""

    return download.get(url, read)


def _exported_paths(source: str, root: File, config: str | None, split: str | None) -> list[str]:
    config = _choose(source, "config", config, sorted(_list(root, "", "directory", recursive=False)))
    found: dict[str, list[re.Match[str]]] = defaultdict(list)
    for path in _list(root, config, "file", recursive=True):
        if file := _EXPORTED_FILE.fullmatch(path.removeprefix(f"{config}/")):
            found[file["split"]].append(file)
    split = _choose(source, "split", split, sorted(found))
    if any(file["partial"] for file in found[split]):
        raise EvalspecError(f'{source}: the hub has exported only a part of the split "{split}". {NAME_FILES}')
    return [f"{config}/{file[0]}" for file in found[split]]


def _choose(source: str, key: str, name: str | None, known: list[str]) -> str:
    if not known:
        raise EvalspecError(f"{source}: the hub has no files in any {key}. {NAME_FILES}")
    if name is None and key == "config" and "default" in known:
        return "default"
    if name is None and len(known) == 1:
        return known[0]
    if name is None:
        raise EvalspecError(f"{source}: the data set has several {key}s. Set {key} to one of: {', '.join(known)}.")
    if name not in known:
        raise EvalspecError(f'{source}: the data set has no {key} "{name}". {did_you_mean(name, known)}')
    return name


def _glob(pattern: File) -> list[str]:
    folder = WILDCARD.split(pattern.path)[0].rpartition("/")[0]
    is_deep = "**" in pattern.path or "/" in pattern.path[len(folder) + 1 :]
    listed = _list(pattern, folder, "file", recursive=is_deep)
    if pattern.path in listed:
        return [pattern.path]
    return [path for path in listed if splits.matches(path, pattern.path)]


def _list(at: File, folder: str, kind: str, *, recursive: bool) -> set[str]:
    """The paths of one kind, file or directory, in a folder of the data set and revision that `at` is in."""
    tree = f"{endpoint()}/api/datasets/{at.repo}/tree/{quote(at.revision, safe='')}/{quote(folder, safe='')}"
    url = f"{tree.rstrip('/')}?recursive={str(recursive).lower()}"
    paths: set[str] = set()
    # huggingface_hub's list_repo_tree has no timeout, and sends the token to any host that a next page is on. Only a
    # client for the whole process, the user's code too, would change that. Its dataset_info may leave out files.
    for _ in range(_MOST_PAGES):
        page, following = _get(url)
        try:
            entries = jsonio.loads(page)
            paths |= {entry["path"] for entry in entries if entry["type"] == kind and is_plain_path(entry["path"])}
        except (ValueError, TypeError, KeyError):
            raise EvalspecError(f"{redact(url)}: the reply is not a list of files. Check HF_ENDPOINT.") from None
        if not following:
            return paths
        url = following
    raise EvalspecError(f"{redact(tree)}: the list of files has over {_MOST_PAGES:,} pages. Name a deeper folder.")
