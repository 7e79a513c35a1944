"""`dissat label` beside int8 MiniLM, `dissat monitor` beside `update()`, and a log of 400,000 turns. On Linux."""

import argparse
import io
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import redirect_stderr, suppress
from functools import partial
from pathlib import Path

import numpy as np
import peers
from tokenizers import Tokenizer

from dissat import SatisfactionMonitor
from dissat.batches import batched
from dissat.cli import main as dissat
from dissat.cli.table import print_table
from dissat.conversation import Conversation, Turn, as_messages, merged
from dissat.engine.devices import onnxruntime
from dissat.labelling.label_set import key_of
from dissat.threads import default_workers
from dissat_training.corpora.catalogue import load_dialogues

# Each kind of log, with its corpus and the user turns to label. The monitor gets half as many.
_KINDS = {"short chats": ("ji2022", 6000), "chats with a language model": ("wildchat", 2000)}
_LARGE = (
    "sgd", "hh-rlhf", "ji2022", "ji2022:fail", "dstc9", "convai2017", "topical-chat",
    "synthetic-persona-chat", "ieval", "empathetic-dialogues", "uss",
)  # fmt: skip
# As sentence-transformers runs this model.
_PEER_BATCH, _PEER_TOKENS = 32, 256
_STEPPED_SHARE = 3


def chats(name: str, data: Path) -> list[Conversation]:
    found = [Conversation(tuple(merged(dialogue.turns))) for dialogue in load_dialogues(name, data)]
    return [chat for chat in random.Random(0).sample(found, len(found)) if chat.turns]


def said(given: Iterable[Conversation]) -> list[str]:
    return [turn.text for chat in given for turn in chat.turns if turn.role == "user"]


def first(given: Iterable[Conversation], user_turns: int) -> Iterator[Conversation]:
    for chat in given:
        yield chat
        if (user_turns := user_turns - len(said([chat]))) <= 0:
            return


def as_log(given: Iterable[Conversation], folder: Path) -> str:
    with (path := folder / "log.jsonl").open("w") as file:
        file.writelines(json.dumps({"messages": as_messages(chat)}) + "\n" for chat in given)
    return str(path)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(name: str, log: str) -> None:
    """All of it: loading the models, starting the workers, reading the log and writing the rows."""
    with redirect_stderr(errors := io.StringIO()):
        assert dissat([name, log, "--device", "cpu", "--out", f"{log}.out.jsonl"]) == 0, errors.getvalue()


def int8_minilm(graph: str) -> Callable[[Sequence[str]], None]:
    """Embeds texts alone, in batches of like length, on every core. The cross-encoder's graph is that of MiniLM-L6."""
    ort, folder = onnxruntime(), peers._exported()
    options = ort.SessionOptions()
    options.intra_op_num_threads = default_workers()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(str(folder / graph), options, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(_PEER_TOKENS)

    def embed(texts: Sequence[str]) -> None:
        for batch in batched(sorted(texts, key=len), _PEER_BATCH):
            rows = tokenizer.encode_batch(batch)
            ids, mask = np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows])
            session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})

    return embed


def stepped(monitor: SatisfactionMonitor, given: Iterable[Conversation]) -> None:
    for chat in given:
        state = monitor.start()
        for turn in chat.turns:
            state.update(user=turn.text) if turn.role == "user" else state.update(bot=turn.text)


def ratios(data: Path, folder: Path) -> None:
    forms = [int8_minilm(graph) for graph in ("model_optimized_quantized.onnx", "model_quantized.onnx")]
    monitor, rows = SatisfactionMonitor(device="cpu"), []
    for kind, (corpus, count) in _KINDS.items():
        labelled = list(first(chats(corpus, data), count))
        followed = list(first(labelled, count // 2))
        # The slow side gets every third conversation, which keeps the whole run short.
        some, texts = followed[::_STEPPED_SHARE], said(labelled)
        peer = min(forms, key=lambda embed: seconds(partial(embed, texts[:128])))
        for name, given, other, work, other_turns in (
            ("label", labelled, "int8 MiniLM", partial(peer, texts), len(texts)),
            ("monitor", followed, "update()", partial(stepped, monitor, some), len(said(some))),
        ):
            turns = len(said(given))
            ours = 1000 * seconds(partial(command, name, as_log(given, folder))) / turns
            theirs = 1000 * seconds(work) / other_turns
            rows.append((name, kind, f"{turns:,}", f"{ours:.2f}", other, f"{theirs:.2f}", f"{theirs / ours:.2f}"))
    print_table(("command", "log", "user turns", "ms a user turn", "against", "its ms", "times as fast"), rows)


def distinct(data: Path) -> Iterator[Conversation]:
    """Conversations, and then the same with the roles swapped, less each exchange whose user's turn came before."""
    seen = {""}
    for swapped in (False, True):
        for chat in (chat for name in _LARGE for chat in chats(name, data)):
            turns, is_new = [], True
            for turn in chat.turns:
                if is_user := (turn.role == "user") != swapped:
                    is_new = (key := key_of(turn.text)) not in seen
                    seen.add(key)
                if is_new:
                    turns.append(Turn("user" if is_user else "bot", turn.text))
            if turns:
                yield Conversation(tuple(turns))


def large(data: Path, folder: Path, turns: int) -> None:
    log, out = as_log(first(distinct(data), turns), folder), folder / "labels.jsonl"
    before, start, peaks = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), dict[str, list[int]]()
    with subprocess.Popen([sys.executable, "-m", "dissat", "label", log, "--device", "cpu", "--out", out]) as run:
        while run.poll() is None:
            with suppress(OSError, StopIteration):  # A process may end as it is looked at.
                tasks = Path(f"/proc/{run.pid}/task").glob("*/children")
                for process in (str(run.pid), *(child for task in tasks for child in task.read_text().split())):
                    lines = Path(f"/proc/{process}/status").read_text().splitlines()
                    peaks.setdefault(process, []).append(next(int(s.split()[1]) for s in lines if "VmHWM" in s))
            time.sleep(0.5)
    assert run.returncode == 0
    elapsed, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    with out.open() as file:
        rows = [("user turns labelled", f"{sum(1 for _ in file):,}"), ("seconds by the clock", f"{elapsed:.0f}")]
    rows.append(("seconds of CPU time", f"{after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:.0f}"))
    for when, share in (("after a tenth", 0.1), ("at the end", 1)):
        each = (f"{own[int(share * (len(own) - 1))] * 1024 / 1e6:.0f}" for own in peaks.values())
        rows.append((f"peak MB {when}: the command, then each worker", ", ".join(each)))
    print_table(("measure", "figure"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("ratios", "large"))
    parser.add_argument("--data", type=Path, default=Path("corpora"), help="the corpora's folder")
    parser.add_argument("--turns", type=int, default=400_000, help="distinct user turns in the large log")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.measure == "ratios":
            ratios(args.data, Path(folder))
        else:
            large(args.data, Path(folder), args.turns)


if __name__ == "__main__":
    main()
