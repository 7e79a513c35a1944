"""One conversation as a product exports it. Each adapter knows its records by their marks, and gives plain messages."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from dissat.errors import InputError
from dissat.reading.objects import Keyed, field, first, keyed, listed

# Open WebUI keeps reasoning and tool calls in the text, folded away.
_FOLDED = re.compile(r'<details type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>|\Z)\s*', re.DOTALL)


class Export(NamedTuple):
    name: str
    read: Callable[[Keyed], list[Any]]


def export_of(record: Keyed) -> Export | None:
    if isinstance(record.get("mapping"), Mapping):
        return Export("ChatGPT export", _chatgpt)
    if isinstance(record.get("chat_messages"), list):
        return Export("Claude export", _claude)
    if isinstance(field(record.get("chat") or record, "history", "messages"), Mapping):
        return Export("Open WebUI export", _open_webui)
    if "conversation_parts" in record or (record.get("type") == "conversation" and "source" in record):
        return Export("Intercom conversation", _intercom)
    has_requester = "requester_id" in record or "requester" in record or "ticket" in record
    if has_requester and (isinstance(record.get("comments"), list) or ("description" in record and "via" in record)):
        return Export("Zendesk ticket", _zendesk)
    return None


def _ignored(what: str) -> dict[str, str]:
    """An item that the parser counts as no turn."""
    return {"type": what}


def _branch(nodes: Mapping[Any, Any], last: Any, parent: str) -> list[Any]:
    """The nodes from the root to `last`, or else to the newest leaf. Other branches are discarded edits."""
    if last is None and nodes:
        parents = {str(field(node, parent)) for node in nodes.values()}
        leaves = [key for key in reversed(list(nodes)) if key not in parents] or list(nodes)
        last = max(leaves, key=lambda key: _written_at(nodes[key]))
    branch: list[Any] = []
    while last is not None:
        if not isinstance(last, str) or last not in nodes or len(branch) == len(nodes):
            raise InputError(f'the export has a missing or circular node "{last}"')
        branch.append(nodes[last])
        last = field(nodes[last], parent)
    return branch[::-1]


def _written_at(node: Any) -> float:
    time = field(node, "message", "create_time") or field(node, "timestamp")
    return time if isinstance(time, int | float) else 0


def _chatgpt(record: Keyed) -> list[Any]:
    nodes = _branch(record.get("mapping"), record.get("current_node"), "parent")
    return [_chatgpt_message(keyed(message)) for node in nodes if (message := field(node, "message")) is not None]


def _chatgpt_message(message: Keyed) -> dict[str, Any]:
    role, content = field(message.get("author"), "role"), keyed(message.get("content"))
    parts = listed(content.get("parts")) or [content.get("text")]
    read = {"role": role, "id": message.get("id"), "time": message.get("create_time")}
    text = "\n".join(part for part in parts if isinstance(part, str))
    is_drawn = role == "tool" and any(field(part, "content_type") == "image_asset_pointer" for part in parts)
    if is_drawn:  # The user sees the picture as the reply.
        return read | {"role": "assistant", "content": [{"type": "image"}]}
    if role == "tool":
        return read | {"content": text, "name": field(message.get("author"), "name")}
    if message.get("recipient") not in (None, "all"):
        return read | {"content": None, "tool_calls": [{"name": message.get("recipient"), "arguments": text}]}
    if role != "system" and field(message.get("metadata"), "is_visually_hidden_from_conversation"):
        return _ignored("hidden_message")
    if (kind := content.get("content_type")) not in (None, "text", "multimodal_text"):
        return _ignored(f"chatgpt_{kind}")
    return read | {"content": parts, "attachments": field(message.get("metadata"), "attachments")}


def _claude(record: Keyed) -> list[Any]:
    messages = record.get("chat_messages")
    nodes = {str(field(message, "uuid")): message for message in messages}
    if len(nodes) == len(messages) and any(str(field(m, "parent_message_uuid")) in nodes for m in messages):
        # The first message's parent is a made-up id.
        parents = {key: str(field(message, "parent_message_uuid")) for key, message in nodes.items()}
        linked = {key: {"parent": up if up in nodes else None, "message": nodes[key]} for key, up in parents.items()}
        return [node["message"] for node in _branch(linked, record.get("current_leaf_message_uuid"), "parent")]
    return list(messages)


def _open_webui(record: Keyed) -> list[Any]:
    history = keyed(field(record.get("chat") or record, "history"))
    return [
        {
            "role": message.get("role"),
            "content": _FOLDED.sub("", text) if isinstance(text := message.get("content"), str) else text,
            "time": message.get("timestamp"),
            "files": message.get("files"),
            "thumbs": field(message.get("annotation"), "rating"),
        }
        for message in map(keyed, _branch(history.get("messages"), history.get("currentId"), "parentId"))
    ]


def _intercom(record: Keyed) -> list[Any]:
    parts = record.get("conversation_parts")
    messages: list[Any] = []
    for part in map(keyed, (record.get("source"), *listed(field(parts, "conversation_parts") or parts))):
        if str(part.get("part_type")).startswith("note"):
            messages.append(_ignored("private_note"))
        elif part.get("body") or part.get("attachments"):
            role = "user" if field(part.get("author"), "type") in ("user", "lead", "contact", "visitor") else "bot"
            time = part.get("created_at") if messages else record.get("created_at")
            text = _without_html(part.get("body"))
            messages.append({"role": role, "content": text, "time": time, "attachments": part.get("attachments")})
    return messages


def _zendesk(record: Keyed) -> list[Any]:
    ticket = keyed(record.get("ticket")) if "ticket" in record else record
    requester = ticket.get("requester_id") or field(ticket.get("requester"), "id")
    opening = {"author_id": requester, "body": ticket.get("description"), "created_at": ticket.get("created_at")}
    messages: list[Any] = []
    for comment in map(keyed, listed(record.get("comments")) or [opening]):
        if comment.get("public") is False:
            messages.append(_ignored("private_note"))
            continue
        author = comment.get("author_id") or field(comment.get("author"), "id")
        markup = comment.get("html_body")
        messages.append(
            {
                "role": "user" if str(author) == str(requester) else "bot",
                "content": _without_html(markup or first(comment, ("plain_body", "body"))),
                "time": comment.get("created_at"),
                "attachments": comment.get("attachments"),
            }
        )
    return messages


def _without_html(body: Any) -> Any:
    """A help desk may be set to give plain text, in which "<" is a character like any other."""
    if not isinstance(body, str) or not re.search(r"</\w+>|<(?:br|img)\b|&(?:nbsp|amp|quot|lt|#\d+);", body):
        return body
    from dissat.reading.html_words import HtmlWords  # Here because the parser slows `import dissat`.

    words = HtmlWords()
    words.feed(body.replace("<![", "&lt;!["))  # The parser raises on a marked section that it does not know.
    words.close()
    text = "\n".join(filter(None, map(str.strip, "".join(words.pieces).split("\n"))))
    return text or ([{"type": "image"}] if words.has_image else "")
