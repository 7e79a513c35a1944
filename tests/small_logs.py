"""One short conversation, and the pieces of logs that hold it."""

import csv
import io
import json

SAID = ["Where is my order?", "On Friday.", "No, the other one", "It has come.", "It has not", "Sorry."]
TURNS = [("bot" if i % 2 else "user", text) for i, text in enumerate(SAID)]
MESSAGES = [{"role": "assistant" if role == "bot" else role, "content": text} for role, text in TURNS]


def completion(text):
    return {"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": text}}]}


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(records):
    writer = csv.DictWriter(file := io.StringIO(), records[0])
    writer.writeheader()
    writer.writerows({k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()} for row in records)
    return file.getvalue()


def turns_of(conversations):
    return [[(turn.role, turn.text) for turn in conversation.turns] for conversation in conversations]


def body(history, question):
    return {"model": "m", "messages": [*history, {"role": "user", "content": question}]}
