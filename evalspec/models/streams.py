"""Reads server-sent events as their bytes arrive. Each API has a subclass that puts its events together."""

from typing import Any

from evalspec.models.faults import Fault, Kind, is_error
from evalspec.models.provider import Body
from evalspec.support import jsonio, limits


class Stream:
    """One response. It is over when no more need be read, and complete when the reply is known to be whole."""

    def __init__(self) -> None:
        self.is_over = self.is_complete = False
        self._error: Any = None
        self._size = 0
        self._unfinished_line = bytearray()
        self._after_carriage_return = False
        self._name = b""
        self._data: list[bytes] = []

    def add(self, event: Body) -> None:
        """Take in one event. May raise ValueError, LookupError, TypeError or AttributeError for a malformed one."""
        raise NotImplementedError

    def body(self) -> Body:
        """The events so far, as the body of a response that is not streamed. May raise as `add` does."""
        raise NotImplementedError

    def feed(self, chunk: bytes) -> None:
        """Take in the next bytes. An empty chunk is the end. Raises Fault."""
        self._size += len(chunk)
        if self._size > limits.STREAM_BYTES:
            raise Fault(Kind.REFUSED, f"the stream is over the limit of {limits.STREAM_BYTES:,} bytes")
        # At the end, a last event counts even without the blank line after it.
        for line in self._lines(chunk) if chunk else [bytes(self._unfinished_line), b""]:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif not line:
                self._end_event()
                if self.is_over:
                    return
            else:
                self._other_field(line)
        self.is_over = not chunk

    def result(self) -> Any:
        """The whole reply's body, or that of the error which the stream carried. Raises Fault if it ended early."""
        if not self.is_complete:  # else nothing that came later matters, and the reply is paid for
            if self._error is not None:
                return self._error
            raise Fault(Kind.PASSING, "the stream ended before the reply did")
        try:
            return self.body()
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Fault(Kind.PASSING, f"the stream holds no usable reply ({error!r})", 200) from None

    def _lines(self, chunk: bytes) -> list[bytes]:
        """The lines that the chunk finishes. They end in LF, CRLF or CR."""
        if self._after_carriage_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_carriage_return = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._unfinished_line:
            lines[0] = bytes(self._unfinished_line + lines[0])
            self._unfinished_line.clear()
        self._unfinished_line += rest
        return lines

    def _other_field(self, line: bytes) -> None:
        """Comments, which servers send to keep the connection alive, and ids are passed over."""
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if field == b"event":
            self._name = value.strip()
        elif field == b"data":
            self._data.append(value)
        elif field == b"error":  # llama.cpp's own field
            self._name = field
            self._data.append(value)

    def _end_event(self) -> None:
        name, data = self._name, b"\n".join(self._data).strip()
        self._name, self._data = b"", []
        if data == b"[DONE]":
            self.is_over = True
        elif data and name != b"ping":
            try:
                self._take(name, jsonio.loads(data))
            except (ValueError, LookupError, TypeError, AttributeError):
                # To skip it would leave a hole in the text.
                self._error, self.is_over = {"error": f"a broken event: {data[:5000].decode(errors='replace')}"}, True

    def _take(self, name: bytes, event: Any) -> None:
        if is_error(event):
            self._error, self.is_over = event, True
        elif name == b"error":
            self._error, self.is_over = {"error": event or "no reason given"}, True
        else:
            self.add(event)
