"""Bot Framework's activities, each of which is a row."""

from typing import Any

from dissat.reading.objects import field
from dissat.reading.roles import Roles


def with_plain_activities(record: Any, roles: Roles) -> Any:
    """An activity, or a list of them, bare or under its key, with the usual keys. Any other record stays as it is."""
    if isinstance(record, list):
        return [_plain(item, roles) for item in record]
    if isinstance(record, dict) and isinstance(activities := record.get("activities"), list):
        plain = with_plain_activities(activities, roles)
        return record if plain == activities else record | {"messages": plain}
    return _plain(record, roles)


def _plain(record: Any, roles: Roles) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get("from"), dict) or "type" not in record:
        return record
    named = {"conversation_id": name} if (name := field(record, "conversation", "id")) else {}
    if "channelId" not in record and not (named or field(record, "from", "role")):
        return record
    if record["type"] != "message":
        return (
            record
            if record.get("text") and "channelId" not in record
            else named | {"type": f"{record['type']}_activity"}
        )
    sender, recipient = (
        [str(value) for key in ("role", "name", "id") if (value := field(record, side, key)) is not None]
        for side in ("from", "recipient")
    )
    # Many channels give no roles. Naming the bot is then enough, as whoever writes to it is a user.
    other_side = ["user" if roles.speaker(name) == "bot" else "bot" for name in recipient if name in roles]
    known = [name for name in sender if name in roles] + other_side
    # A card, or a press of its button, has no words.
    is_shown = record.get("attachments") or record.get("value")
    return named | {
        "timestamp": record.get("timestamp"),
        "role": next(iter(known or sender), None),
        "content": record.get("text") or record.get("speak") or ([{"type": "image"}] if is_shown else ""),
    }
