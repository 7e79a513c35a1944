"""Whether a tool call failed. Few sources mark it, so the result's own opening is read too."""

import json
import re
from typing import Any

from dissat.conversation import ToolUse

_FAILED = r"error|failed|failure|fatal|denied|declined|forbidden|unauthori[sz]ed|not[ _]found|timed?[ _]?out"
_OPENING = re.compile(
    rf"\W{{0,4}}(?:(?:{_FAILED})\b(?! (?:rate|count|log)s?\b)|[\w.]{{1,60}}(?:error|exception)(?::|\()|traceback \(most"
    r"|tool_use_error|an? (?:\w+ )?(?:error|exception) (?:has )?occurred|(?:unable to|could not|cannot) "
    r"|(?:\w+ ){1,2}(?:error:|denied|timed out|not found)|(?:http\S* )?[45]\d\d:? (?:bad|not|internal|service|gateway"
    r"|unauthori|forbidden|too many|client|server)|exit code:? [1-9])",
    re.IGNORECASE,
)
# A failure's JSON is short, and a long result is not worth parsing.
_LONGEST_JSON = 20_000


def has_failed(use: ToolUse) -> bool:
    """True if the source marks the result as an error, or the result begins by saying so.

    A result that merely mentions a failure, such as a payment whose status is "failed", is an answer.

    >>> [has_failed(ToolUse("pay", result=r)) for r in ("Error: no seats", '{"error": "x"}', '{"error": null}', None)]
    [True, True, False, False]
    """
    if use.failed or not (result := (use.result or "").lstrip()):
        return use.failed
    if not result.startswith(("{", '["', "[{")):
        return bool(_OPENING.match(result))
    try:
        return len(result) <= _LONGEST_JSON and _says_so(json.loads(result))
    except (ValueError, RecursionError):
        return bool(re.match(r"""\{\s*["']error["']:\s*["'{]""", result))


def _says_so(result: Any) -> bool:
    if not isinstance(result, dict):
        return False
    fields = {key.lower().replace("_", ""): value for key, value in result.items()}
    status = fields.get("statuscode", fields.get("status"))
    return (
        any(fields.get(key) for key in ("error", "errors", "errormessage", "iserror", "exception", "exitcode"))
        or any(fields.get(key) is False for key in ("ok", "success"))
        or (isinstance(status, int) and 400 <= status < 600)
        or (isinstance(status, str) and status.lower() == "error")
    )
