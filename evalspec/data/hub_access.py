"""Access to the Hugging Face hub: its address, the user's token, and what to do about a refusal."""

import os
import re
from urllib.parse import quote

from evalspec.support.errors import EvalspecError
from evalspec.support.secrets import read_key, redact

# The hub converts each data set to CONFIG/SPLIT/0000.parquet on this branch.
EXPORT = "refs/convert/parquet"
NAME_FILES = "Write hf://datasets/OWNER/NAME/PATH to name its files instead."
_LOG_IN = "Run `hf auth login` again, or set HF_TOKEN."


def endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def headers(url: str) -> dict[str, str]:
    """The user's token if the URL is the hub's, and otherwise nothing."""
    token = _token() if url.startswith(f"{endpoint()}/") else ""
    return {"Authorization": f"Bearer {token}"} if token else {}


def _token() -> str:
    if os.environ.get("HF_TOKEN", "").strip():
        return read_key("HF_TOKEN", "the hub's token")
    from huggingface_hub import get_token  # it knows the profiles, and renews a login that has expired

    try:
        token = (get_token() or "").removeprefix("\ufeff")
    except OSError:
        return ""
    except Exception as error:  # each source of tokens has errors of its own
        raise EvalspecError(f"The hub's token cannot be had ({redact(str(error))}). {_LOG_IN}") from None
    if not (token.isascii() and token.isprintable()):
        raise EvalspecError(f"What is saved as the hub's token is not a token. {_LOG_IN}")
    return token


def explain(url: str, status: int, code: str | None) -> str | None:
    """The cause and the fix of a refusal with this X-Error-Code. None for any other server's."""
    match = re.match(rf"{re.escape(endpoint())}/(?:api/)?datasets/([^/]+/[^/]+)/", url)
    if not match or status not in (401, 403, 404):
        return None
    page = f"{endpoint()}/datasets/{match[1]}"
    token = f"set HF_TOKEN to a token of that account from {endpoint()}/settings/tokens"
    have = "your token has no access to it" if _token() else "no token is set"
    if code == "RevisionNotFound" and quote(EXPORT, safe="") in url:
        return f"{page}: the hub has no Parquet export of this data set. {NAME_FILES}"
    if code == "GatedRepo":
        return f"{url}: the data set is gated, and {have}. Log in and accept its terms at {page} and {token}"
    if code == "RevisionNotFound":
        return f"{url}: the data set has no such revision. Look up its branches and commits at {page}"
    if code == "RepoNotFound" or status != 404:
        return f"{url}: the data set is missing, private or gated, and {have}. Log in, check {page} and {token}"
    return f"{url}: the data set has no such file or folder. Look up its files at {page}/tree/main"
