"""Attached images, and their places in a chat. An image is a path or a data: URI."""

import base64
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

PLACEHOLDER = re.compile(r"<image (\d{1,4})>")
# A column of this name holds a question's image, and not that of a solution.
QUESTION_COLUMN = re.compile(r"(?i)((question|decoded|input|query)_?)?(image|img|picture|photo|figure|diagram)s?_?\d*")
_SOLUTION_COLUMN = re.compile(r"(?i)solution|answer|explan|rationale|reason|答案|解析")
# The formats that vision APIs take.
FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)|(?P<pdf>%PDF-)", re.DOTALL
)

_Object = dict[str, Any]


def is_image(file: str) -> bool:
    return file.startswith("data:image/") if file.startswith("data:") else Path(file).suffix.lower() in FORMATS


def of_the_question(columns: Sequence[str]) -> list[str]:
    """Which columns of images a question needs: those with a usual name, or else all but those of a solution."""
    usual = list(filter(QUESTION_COLUMN.fullmatch, columns))
    return usual or [name for name in columns if not _SOLUTION_COLUMN.search(name)]


def ending_of(content: bytes) -> str:
    """Such as .png, or no text if the first bytes do not tell."""
    found = _SIGNATURES.match(content)
    return f".{found.lastgroup}" if found else ""


def data_uri(image: str) -> str:
    if image.startswith("data:"):
        return image
    path = Path(image)
    return f"data:image/{FORMATS[path.suffix.lower()]};base64,{base64.b64encode(path.read_bytes()).decode()}"


def with_images(messages: list[_Object], images: Mapping[int, str]) -> list[_Object]:
    """The chat with image N in place of each <image N> of the user's. Those that none names end the last message."""
    if not images:
        return messages
    parts = {number: {"type": "image_url", "image_url": {"url": data_uri(file)}} for number, file in images.items()}
    placed = [_filled(message, parts) for message in messages]
    named = placeholders_in(messages)
    rest = [part for number, part in parts.items() if number not in named]
    return with_parts(placed, rest) if rest else placed


def with_parts(messages: list[_Object], parts: list[_Object]) -> list[_Object]:
    return [*messages[:-1], {**messages[-1], "content": [*_parts_of(messages[-1]), *parts]}]


def placeholders_in(messages: list[_Object]) -> set[int]:
    texts = (_text_of(part) for message in messages if message["role"] == "user" for part in _parts_of(message))
    return {int(number) for text in texts for number in PLACEHOLDER.findall(text)}


def _filled(message: _Object, images: dict[int, _Object]) -> _Object:
    if placeholders_in([message]).isdisjoint(images):
        return message
    return {**message, "content": [piece for part in _parts_of(message) for piece in _pieces(part, images)]}


def _pieces(part: Any, images: dict[int, _Object]) -> list[Any]:
    text, start = _text_of(part), 0
    pieces: list[_Object] = []
    for found in PLACEHOLDER.finditer(text):
        if image := images.get(int(found[1])):
            pieces += [*_as_parts(text[start : found.start()]), image]
            start = found.end()
    return [*pieces, *_as_parts(text[start:])] if pieces else [part]


def _as_parts(text: str) -> list[_Object]:
    """The messages API refuses a part that is only white space."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _parts_of(message: _Object) -> list[Any]:
    content = message["content"]
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _text_of(part: Any) -> str:
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else ""
