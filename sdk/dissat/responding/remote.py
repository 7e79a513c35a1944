"""`ChatServer`: samples from a server that speaks OpenAI's chat completions."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from dissat.errors import InputError, InputTypeError, ServerError, ServerTimeoutError
from dissat.reading.candidates import read_candidates
from dissat.reading.objects import field
from dissat.responding.dialect import Dialect
from dissat.responding.endpoint import REQUESTS_AT_ONCE, Endpoint, StatusError
from dissat.responding.request import Request
from dissat.responding.samples import Sample, read_samples
from dissat.responding.sampling import Sampling
from dissat.speech import without_thinking

_log = logging.getLogger(__name__)
_PATH = "/chat/completions"
# What servers answer to a field that they do not take, to an `n` above 1, and when their template raises.
_REFUSALS = (400, 422, 500)


class ChatServer:
    """A generator for `Responder`, such as llama.cpp, Ollama, vLLM or OpenAI. Conversations are sent to it.

    >>> ChatServer("http://localhost:11434", "llama3.2").url
    'http://localhost:11434/v1/chat/completions'

    Args:
        url: Its address, with or without `/v1`.
        model: The name that the server knows its model by.
        api_key: Sent as a bearer token.
        timeout: Seconds for all of a turn's requests together.
        options: Further fields for each request. One that is `None` is left out, also if we would have sent it.
        tools: The tools that the model may call, in OpenAI's form.

    Raises:
        InputError: An argument cannot be used.
    """

    def __init__(
        self,
        url: str,
        model: str = "default",
        *,
        api_key: str | None = None,
        timeout: float = 30,
        options: Mapping[str, Any] | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (ValueError, AttributeError):
            usable = False
        if not usable or "@" in parts.netloc:
            raise InputError("url is an address such as http://localhost:8080/v1; give a key as api_key")
        if not isinstance(timeout, int | float) or not 0 < timeout < 1e6:
            raise InputError(f"timeout is a number of seconds above 0, not {timeout!r}")
        if not isinstance(tools, list | tuple | None):
            raise InputTypeError('tools is a list of {"type": "function", "function": {...}}')
        self.url = parts._replace(path=(parts.path.rstrip("/") or "/v1").removesuffix(_PATH) + _PATH).geturl()
        self._endpoint, self._timeout = Endpoint(self.url, (api_key or "").strip()), timeout
        try:
            self._options = json.loads(json.dumps({"model": model, "tools": tools or None, **(options or {})}))
        except (TypeError, ValueError) as error:
            raise InputTypeError(f"options and tools must be JSON: {error}") from None
        # It only ever learns. Of two threads' lessons one may be lost, and is then learned again.
        self._dialect = Dialect()


class ServerGenerator:
    """One turn's requests to a `ChatServer`, which share its time-out."""

    def __init__(self, server: ChatServer) -> None:
        self._server, self._name = server, server._endpoint.name
        self._until = time.monotonic() + server._timeout

    def sample(self, request: Request, how: Sampling) -> list[Sample]:
        """What has arrived in time. It raises only if that is nothing, and not for the caller's own deadline."""
        samples: list[Sample] = []
        try:
            self._collect(request, replace(how, until=min(how.until, self._until)), samples)
        except ServerError as error:
            if time.monotonic() < how.until:
                if not samples:
                    raise
                _log.warning("going on with %d of %d samples: %s", len(samples), how.samples, error)
        return samples[: how.samples]

    def _collect(self, request: Request, how: Sampling, samples: list[Sample]) -> None:
        from concurrent.futures import ThreadPoolExecutor, as_completed

        def ask(n: int, number: int) -> list[Sample]:
            seed = None if how.seed is None else (int(how.seed) + number) % 2**31
            return self._ask(request, replace(how, samples=n, seed=seed))

        # A socket's time-out does not stop a server that trickles, so the requests run in threads.
        pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
        try:
            try:
                samples += pool.submit(ask, how.samples, 0).result(how.until - time.monotonic())
                if not samples:
                    return
            except StatusError as error:
                if error.status not in _REFUSALS or how.samples == 1:
                    raise
                samples += pool.submit(ask, 1, 0).result(how.until - time.monotonic())
            rest = [pool.submit(ask, 1, number) for number in range(max(1, len(samples)), how.samples)]
            failure = None
            for answer in as_completed(rest, how.until - time.monotonic()):
                failure = answer.exception() or failure
                samples += [] if answer.exception() else answer.result()
            if failure:
                raise failure
        except TimeoutError:
            raise ServerTimeoutError(f"{self._name} did not answer within {self._server._timeout:g} s") from None
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _ask(self, request: Request, how: Sampling) -> list[Sample]:
        """Asks again for as long as each answer teaches something that changes the request."""
        server, messages, dialect = self._server, request.messages(), self._server._dialect
        options = server._options | {"tools": server._options["tools"] or list(request.tools) or None}
        while True:
            body = dialect.body(messages, how, options)
            failure: ServerError | None = None
            try:
                answer = server._endpoint.post(body, how.until)
            except StatusError as error:
                failure, dialect = error, dialect.after_refusal(error.said if error.status in _REFUSALS else "")
            else:
                choices, samples = self._read(answer)
                if any(map(_closes_a_thought_alone, choices)):
                    dialect = replace(dialect, opens_thought=True, thinks=True)
                spent = [_only_thought(choice, dialect) for choice in choices]
                samples = [Sample("") if is_spent else sample for sample, is_spent in zip(samples, spent, strict=True)]
                dialect = replace(dialect, thinks=dialect.thinks or any(spent))
                if spent and all(spent):
                    failure = ServerError(
                        f"{self._name} used up its budget of tokens on thinking, and gave no reply; raise max_tokens, "
                        'or ask for less thought, as with options={"reasoning_effort": "low"}'
                    )
            server._dialect = dialect
            if failure is None:
                return samples
            if dialect.body(messages, how, options) == body:
                raise failure

    def _read(self, answer: bytes) -> tuple[list[dict[str, Any]], list[Sample]]:
        try:
            choices = json.loads(answer)["choices"]
            if isinstance(choices, list) and all(isinstance(choice, dict) for choice in choices):
                return choices, read_samples(choices)
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        said = self._server._endpoint.quoted(answer.decode(errors="replace"))
        raise ServerError(f'{self._name} answered with no list of "choices": {said}')


def _content(choice: Mapping[str, Any]) -> str:
    content = field(choice, "message", "content")
    return content if isinstance(content, str) else ""


def _closes_a_thought_alone(choice: Mapping[str, Any]) -> bool:
    content = _content(choice)
    return "</think>" in content and "<think>" not in content and without_thinking(content) != content


def _only_thought(choice: Mapping[str, Any], dialect: Dialect) -> bool:
    """Whether the limit came before the reply began. Hidden thinking leaves no content at all."""
    if choice.get("finish_reason") != "length" or field(choice, "message", "tool_calls"):
        return False
    if dialect.opens_thought and "</think>" not in _content(choice):
        return True
    return not without_thinking(read_candidates([choice])[0].text).strip()
