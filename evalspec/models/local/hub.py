"""Listing and downloading a model's files on the Hugging Face hub."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging import ERROR
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, logging, model_info
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils.tqdm import tqdm

from evalspec.support.errors import EvalspecError


class _Bar(tqdm):
    """The client's progress bar, a line below the run's own. That one replaces sys.stderr, to catch whole lines."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        settings |= {"file": sys.__stderr__, "position": 1, "leave": False}
        super().__init__(*args, **settings)  # type: ignore[no-untyped-call]


def list_files(repo: str) -> tuple[str | None, list[str]]:
    """The repo's latest revision and the files in it."""
    with _in_our_words(repo):
        info = model_info(repo, timeout=30)
    return info.sha, [file.rfilename for file in info.siblings or []]


def download(repo: str, revision: str | None, files: Sequence[str]) -> list[Path]:
    with _in_our_words(repo):
        paths = [hf_hub_download(repo, file, revision=revision, tqdm_class=_Bar) for file in files]
    return [Path(path).absolute() for path in paths]


@contextmanager
def _in_our_words(repo: str) -> Iterator[None]:
    """The client's log is left out, and its failures are reworded."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(ERROR)
    try:
        yield
    except RepositoryNotFoundError:
        raise EvalspecError(
            f"local:{repo}: Hugging Face has no such repo, or it is private or gated. "
            "Check the name; for a gated repo, accept its terms and set HF_TOKEN."
        ) from None
    except Exception as error:  # The client lets through the errors of whichever transport it uses.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise EvalspecError(
            f"local:{repo}: the download failed ({cause}). Check the name, the connection and the free disk space."
        ) from None
    finally:
        logging.set_verbosity(verbosity)
