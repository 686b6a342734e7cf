"""The `environment` block as it reads for one row."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from string import Template as Variables
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from evalspec.core.records import Sample
from evalspec.data.formats import stem_of
from evalspec.data.hub import WILDCARD
from evalspec.settings.environment import SolutionSettings, VerifySettings
from evalspec.spec.load import Spec
from evalspec.support.disk import files_digest
from evalspec.support.errors import EvalspecError
from evalspec.support.jsonio import digest
from evalspec.support.templating import Template

# What passes these cannot be taken for one of the engine's options.
_Image = Annotated[str, Meta(pattern=r"^(\w[\w.-]*(:\w[\w.-]*)?(/\w[\w.:-]*)*(@sha256:[0-9a-f]{64})?)?\Z")]
_User = Annotated[str, Meta(pattern=r"^(\w[\w.:-]*)?\Z")]
_Target = Annotated[str, Meta(pattern=r"^/[^\0\n]*\Z")]
_Name = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]
_Line = Annotated[str, Meta(pattern=r"^[^\0\n]*\Z")]
_Positive = Annotated[float, Meta(gt=0)]
_DOCKERFILES = ("Containerfile", "Dockerfile")
_ARGUMENT = re.compile(r"""^\s*ARG\s+(\w+)=["']?([^\s"']*)""", re.IGNORECASE | re.MULTILINE)
_BASE = re.compile(r"^\s*(?:FROM\s+(?:--\S+\s+)*|COPY\s.*--from=)([\w$]\S*)", re.IGNORECASE | re.MULTILINE)
_STAGE = re.compile(r"^\s*FROM\s.*\sAS\s+(\S+)", re.IGNORECASE | re.MULTILINE)
_template = lru_cache(Template)


class Files(Struct, frozen=True):
    """A file or a folder on the host."""

    path: Path
    digest: str


class Step(Struct, frozen=True):
    """The solution or the verifier. `copy` has each source under its path in the container."""

    run: str
    copy: dict[str, Files]
    env: dict[str, str]
    user: str
    timeout: float
    reward: tuple[str, ...] = ()

    def key(self) -> object:
        copied = {target: files.digest for target, files in self.copy.items()}
        return [self.run, copied, self.env, self.user, self.reward]


class Task(Struct, frozen=True):
    image: str
    build: Files | None
    build_network: bool
    build_timeout: float
    network: bool
    workdir: str
    user: str
    env: dict[str, str]
    memory_mb: float | None
    cpus: float | None
    max_seconds: float | None
    setup: str
    solution: Step | None
    verify: Step | None
    collect: str

    @property
    def sources(self) -> list[str]:
        """The images that it runs or is built from, whose content can change under the same name."""
        if not self.build:
            return [self.image]
        text = "\n".join(file.read_text("utf-8", "replace") for file in _dockerfiles(self.build))
        names = {Variables(name).safe_substitute(dict(_ARGUMENT.findall(text))) for name in _BASE.findall(text)}
        return sorted(
            name for name in names.difference(_STAGE.findall(text)) if re.match(r"\w", name) and not name.isdigit()
        )

    def key(self) -> str:
        """Of all that an answer depends on. Files count by their content, so a task may move."""
        image = self.build.digest if self.build else self.image
        limits = [self.network, self.memory_mb, self.cpus, self.max_seconds]
        verifier = self.verify and self.verify.key()
        return digest(image, limits, self.workdir, self.user, self.env, self.setup, verifier, self.collect)


class Tasks:
    def __init__(self, spec: Spec) -> None:
        assert spec.settings.environment
        self._spec, self._settings = spec, spec.settings.environment
        # That of tasks/*/task.toml is tasks.
        data = spec.settings.data.path
        before_wildcard = takewhile(lambda part: not WILDCARD.search(part), Path(data).parent.parts)
        self._data_folders = [Path(*before_wildcard)] if not Path(data).exists() else []
        self._digests: dict[Path, str] = {}

    def of(self, sample: Sample) -> Task:
        """Raises EvalspecError."""
        own = self._settings
        image = self._text(sample, "image", own.image, _Image)
        build = None if image else self._files(sample, "build", self._text(sample, "build", own.build))
        if not image and not (build and _dockerfiles(build)):
            raise self._mistake(sample, "build", "there is neither an image nor a folder with a Dockerfile")
        network = bool(self._value(sample, "network", own.network, bool))
        max_seconds = self._value(sample, "max_seconds", own.max_seconds, _Positive)
        user = self._text(sample, "user", own.user, _User)
        return Task(
            image=image,
            build=build,
            build_network=network if own.build_network is None else own.build_network,
            build_timeout=self._value(sample, "build_timeout", own.build_timeout, _Positive) or 3600,
            network=network,
            workdir=self._text(sample, "workdir", own.workdir),
            user=user,
            env=self._variables(sample, "env", own.env),
            memory_mb=self._value(sample, "memory_mb", own.memory_mb, _Positive),
            cpus=self._value(sample, "cpus", own.cpus, _Positive),
            max_seconds=max_seconds,
            setup=self._text(sample, "setup", own.setup),
            solution=self._solution(sample, own.solution, user, max_seconds or 3600) if own.solution else None,
            verify=self._verifier(sample, own.verify) if own.verify else None,
            collect=self._text(sample, "collect", own.collect),
        )

    def _solution(self, sample: Sample, own: SolutionSettings, user: str, timeout: float) -> Step | None:
        """A row may have none: its command is blank, or none of its files is there."""
        run = self._text(sample, "solution.run", own.run)
        names = [self._text(sample, "solution.copy", name) for name in own.copy]
        if not run or (names and not any(self._find(sample, "solution.copy", name) for name in names)):
            return None
        env = self._variables(sample, "solution.env", own.env)
        return Step(run, self._copies(sample, "solution.copy", own.copy), env, user, timeout)

    def _verifier(self, sample: Sample, own: VerifySettings) -> Step:
        if not (run := self._text(sample, "verify.run", own.run)):
            raise self._mistake(sample, "verify.run", "the command is blank")
        files = [own.reward] if isinstance(own.reward, str) else own.reward or []
        return Step(
            run,
            self._copies(sample, "verify.copy", own.copy),
            self._variables(sample, "verify.env", own.env),
            self._text(sample, "verify.user", own.user, _User),
            self._value(sample, "verify.timeout", own.timeout, _Positive) or 600,
            tuple(self._text(sample, "verify.reward", file, _Target) for file in files),
        )

    def _copies(self, sample: Sample, key: str, copies: dict[str, str]) -> dict[str, Files]:
        found = {}
        for source, target in copies.items():
            name = self._text(sample, key, source)
            if not (files := self._files(sample, key, name)):
                raise self._mistake(sample, key, f'there is no file or folder "{name}"')
            path = self._text(sample, key, target, _Target)
            if files.path.is_file() and path.endswith("/"):
                path += files.path.name
            if path in found:
                raise self._mistake(sample, key, f"two sources go to {path}")
            found[path] = files
        return found

    def _variables(self, sample: Sample, key: str, given: dict[str, str] | str) -> dict[str, str]:
        if isinstance(given, str):
            return self._value(sample, key, given, dict[_Name, _Line]) or {}
        return {self._text(sample, key, name, _Name): self._text(sample, key, given[name], _Line) for name in given}

    def _files(self, sample: Sample, key: str, name: str) -> Files | None:
        if not (path := self._find(sample, key, name)):
            return None
        try:
            if path not in self._digests:
                self._digests[path] = digest(list(_contents(path, path)))
        except OSError as error:
            raise self._mistake(sample, key, f"{error.filename} cannot be read ({error.strerror})") from None
        return Files(path, self._digests[path])

    def _find(self, sample: Sample, key: str, name: str) -> Path | None:
        """A relative name starts from the spec's folder, or else from the row's."""
        starts = [self._spec.place(f"environment.{key}").folder, Path(sample.source).parent]
        allowed = [folder.resolve() for folder in (*starts, *self._data_folders)]
        paths = [(start / name).resolve() for start in starts if name]
        inside = [path for path in paths if any(map(path.is_relative_to, allowed))]
        if paths and not inside:
            raise self._mistake(sample, key, f""""{name}" is outside the data's and the spec's folder""")
        return next(filter(Path.exists, inside), None)

    def _text(self, sample: Sample, key: str, setting: str | None, kind: Any = str) -> str:
        text = self._rendered(sample, key, setting or "", keep_value=False)
        if "\0" in text:
            raise self._mistake(sample, key, "the text has a null character")
        return str(self._checked(sample, key, text if text.strip() else "", kind))

    def _value(self, sample: Sample, key: str, setting: object, kind: Any) -> Any:
        """None if it is blank."""
        value = self._rendered(sample, key, setting, keep_value=True) if isinstance(setting, str) else setting
        return None if value in (None, "") else self._checked(sample, key, value, kind)

    def _rendered(self, sample: Sample, key: str, source: str, *, keep_value: bool) -> Any:
        if "{{" not in source and "{%" not in source:
            return source
        try:
            return _template(source, keep_value=keep_value).over(sample.row, **_origin(sample))
        except ValueError as error:
            raise self._mistake(sample, key, str(error)) from None

    def _checked(self, sample: Sample, key: str, value: object, kind: Any) -> Any:
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise self._mistake(sample, key, f"{str(value)[:80]!r} is not usable ({error})") from None

    def _mistake(self, sample: Sample, key: str, cause: str) -> EvalspecError:
        setting = f"environment.{key} ({self._spec.where(f'environment.{key}')})"
        return EvalspecError(f"{sample.place}: {cause}, for {setting}. Correct the row or that setting.")


def _dockerfiles(folder: Files) -> list[Path]:
    return [folder.path / name for name in _DOCKERFILES if (folder.path / name).is_file()]


def _origin(sample: Sample) -> dict[str, str]:
    return {"_file": stem_of(sample.source), "_folder": Path(sample.source).absolute().parent.name}


def _contents(path: Path, top: Path) -> Iterator[tuple[str, object]]:
    """A link is copied as a link, so it is never followed."""
    name = path.relative_to(top).as_posix()
    if path.is_symlink():
        yield name, str(path.readlink())
    elif path.is_dir():
        yield name, None
        for child in sorted(path.iterdir()):
            yield from _contents(child, top)
    elif path.is_file():
        yield name, [files_digest([path]), os.access(path, os.X_OK)]
