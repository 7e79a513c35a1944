"""`ChatServer`: samples from a server that speaks OpenAI's chat completions."""

import json
import logging
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from dissat.conversation import Conversation, as_messages
from dissat.errors import InputError, ServerError, ServerTimeoutError
from dissat.limits import MAX_RECORD_BYTES
from dissat.reading.messages import read_candidates
from dissat.responding.sampling import Sample, Sampling

_log = logging.getLogger(__name__)
_PATH = "/chat/completions"
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_REQUESTS_AT_ONCE = 4
_USUAL_TOKENS = 256
# What servers answer when they take no `n` above 1.
_REFUSALS = (400, 422, 500)


class _StatusError(ServerError):
    status: int


class ChatServer:
    """A generator for `Responder`, such as llama.cpp, Ollama or vLLM. Conversations are sent to it.

    >>> ChatServer("http://localhost:11434", "llama3.2").url
    'http://localhost:11434/v1/chat/completions'

    Args:
        url: Its address, with or without `/v1`.
        model: The name that the server knows its model by.
        api_key: Sent as a bearer token.
        timeout: Seconds for all of a turn's requests together.
        options: Further fields for each request.
    """

    def __init__(
        self,
        url: str,
        model: str = "default",
        *,
        api_key: str | None = None,
        timeout: float = 30,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
        except (ValueError, AttributeError):
            usable = False
        if not usable:
            raise InputError("url is an address such as http://localhost:8080/v1; give a key as api_key")
        if not isinstance(timeout, int | float) or not 0 < timeout < 1e6:
            raise InputError(f"timeout is a number of seconds above 0, not {timeout!r}")
        path = (parts.path.rstrip("/") or "/v1").removesuffix(_PATH) + _PATH
        self.url = parts._replace(path=path).geturl()
        self._name = f"{parts.scheme}://{parts.netloc}{path}"  # A query may hold a key.
        self._model, self._key, self._timeout, self._options = model, (api_key or "").strip(), timeout, options or {}

    def sample(self, conversation: Conversation, how: Sampling) -> list[Sample]:
        """What has arrived in time. It raises only if that is nothing, and not for the caller's own deadline."""
        request = {
            "model": self._model,
            "messages": as_messages(conversation),
            "temperature": how.temperature,
            "top_p": how.top_p,
            "max_tokens": how.max_tokens or _USUAL_TOKENS,
        }
        samples: list[Sample] = []
        try:
            self._collect(request, how, min(how.until, time.monotonic() + self._timeout), samples)
        except ServerError as error:
            if time.monotonic() < how.until:
                if not samples:
                    raise
                _log.warning("going on with %d of %d samples: %s", len(samples), how.samples, error)
        return samples[: how.samples]

    def _collect(self, request: dict[str, Any], how: Sampling, until: float, samples: list[Sample]) -> None:
        from concurrent.futures import ThreadPoolExecutor, as_completed

        def ask(n: int, number: int) -> list[Sample]:
            seed = {} if how.seed is None else {"seed": (how.seed + number) % 2**31}
            return self._post(request | seed | {"n": n, **self._options}, until)

        # A socket's time-out does not stop a server that trickles, so the requests run in threads.
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        try:
            try:
                samples += pool.submit(ask, how.samples, 0).result(until - time.monotonic())
                if not samples:
                    return
            except _StatusError as error:
                if error.status not in _REFUSALS or how.samples == 1:
                    raise
                samples += pool.submit(ask, 1, 0).result(until - time.monotonic())
            rest = [pool.submit(ask, 1, number) for number in range(max(1, len(samples)), how.samples)]
            failure = None
            for answer in as_completed(rest, until - time.monotonic()):
                failure = answer.exception() or failure
                samples += [] if answer.exception() else answer.result()
            if failure:
                raise failure
        except TimeoutError:
            raise ServerTimeoutError(f"{self._name} did not answer within {self._timeout:g} s") from None
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _post(self, body: Mapping[str, Any], until: float) -> list[Sample]:
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        request = Request(self.url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        if self._key:
            request.add_unredirected_header("Authorization", f"Bearer {self._key}")
        try:
            try:
                # The caller stops waiting first, and reports the time-out.
                response = urlopen(request, timeout=max(0, until - time.monotonic()) + 1)
            except HTTPError as error:
                response = error
            with response:
                status, answer = response.status, response.read(MAX_RECORD_BYTES)
        except (OSError, HTTPException, ValueError) as error:
            raise ServerError(f"no answer from {self._name}: {self._quoted(str(error))}") from None
        if status != 200:
            refusal = _StatusError(f"{self._name} answered {status}: {self._quoted(answer.decode(errors='replace'))}")
            refusal.status = status
            raise refusal
        try:
            choices = json.loads(answer)["choices"]
            texts = [_THINKING.sub("", candidate.text) for candidate in read_candidates(choices)]
            return [Sample(t, c.get("finish_reason") != "length") for t, c in zip(texts, choices, strict=True)]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            said = self._quoted(answer.decode(errors="replace"))
            raise ServerError(f'{self._name} answered with no list of "choices": {said}') from None

    def _quoted(self, text: str) -> str:
        return " ".join((text.replace(self._key, "***") if self._key else text)[:300].split())
