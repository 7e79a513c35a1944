"""What a server needs of all four models: threads, event loops, fork and pickling."""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dissat import DissatError
from dissat.threads import default_threads

GENERATOR = Path(__file__).parent / "formats" / "1" / "generator"
TEXTS = ["Where is my parcel?", "that is not what I asked", "Lovely, thanks!", "no " * 40]


def test_threads_get_what_one_thread_gets(models, responder_for):
    responder = responder_for(GENERATOR, samples=3, max_tokens=4, seed=0, device="cpu")

    def work(text):
        scorer, labeller, monitor = models.values()
        return scorer.rank(text, TEXTS), labeller.label(text), monitor.assess([text, "Hm?"]), responder.respond(text)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, TEXTS * 4)) == list(map(work, TEXTS)) * 4
    assert responder.device == responder_for(TEXTS).device == "cpu"
    assert pickle.loads(pickle.dumps(responder)).respond(TEXTS[0]) == responder.respond(TEXTS[0])


def test_async_methods_give_the_same_results(models, responder_for):
    scorer, labeller, monitor = models.values()
    calls = [
        (scorer, "rank", "Hi", TEXTS, 2),
        (scorer, "score", "Hi", TEXTS),
        (scorer, "rank_many", ["Hi"], [TEXTS]),
        (labeller, "label", TEXTS[1]),
        (labeller, "label_many", TEXTS),
        (monitor, "assess", TEXTS),
        (responder_for(TEXTS), "respond", "Hi"),
    ]

    async def together():
        return await asyncio.gather(*(getattr(model, f"{name}_async")(*given) for model, name, *given in calls))

    assert asyncio.run(together()) == [getattr(model, name)(*given) for model, name, *given in calls]
    assert asyncio.run(monitor.start().update_async("Hi", topic="a")) == monitor.start().update("Hi", topic="a")


def test_the_loop_runs_while_a_call_is_under_way(scorer):
    loop_ran = threading.Event()

    def candidates():
        assert loop_ran.wait(30)
        yield "Hello!"

    async def both():
        asyncio.get_running_loop().call_soon(loop_ran.set)
        return await scorer.rank_async("Hi", candidates())

    assert len(asyncio.run(both())) == 1


def test_an_async_generator_runs_on_the_callers_loop(responder_for):
    async def generate(messages, n):
        assert threading.current_thread() is threading.main_thread()
        return await asyncio.to_thread(list, ["Hello there!"])

    async def with_one_pooled_thread():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        return await asyncio.wait_for(responder_for(generate).respond_async("Hi"), 60)

    assert asyncio.run(with_one_pooled_thread()).text == "Hello there!"
    with pytest.raises(DissatError, match="respond_async"):
        responder_for(generate).respond("Hi")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_children_forked_under_load_answer_alike_and_exit_cleanly():
    code = f"""if True:
        import os, sys
        from dissat import *
        scorer, labeller = DissatScorer(threads=2), DissatLabeller(threads=2)
        monitor = SatisfactionMonitor(threads=2, labeller=labeller)
        responder = Responder({str(GENERATOR)!r}, samples=2, seed=0, scorer=scorer, labeller=labeller, threads=2)
        def work():
            return scorer.rank("Hi", ["Yo"]), labeller.label("eh"), monitor.assess("Hi"), responder.respond("Hi")
        before = work()
        labeller._lock.__enter__()  # As another thread would hold it.
        for child_works in (True, False):
            if os.fork() == 0:
                sys.exit(child_works and work() != before)
            print(os.wait()[1])
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout.split()) == (0, ["0", "0"]), done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_huge_call_gives_back_most_of_its_memory():
    code = """if True:
        from dissat import DissatScorer
        scorer = DissatScorer(device="cpu", threads=1)
        for count in (1, 1000):
            scorer.rank("Where?", [f"is it at number {n}" for n in range(count)])
            for field in ("VmRSS:", "VmHWM:"):
                print(open("/proc/self/status").read().split(field)[1].split()[0])
    """
    before, _, after, peak = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert after - before < 0.75 * (peak - before)


def test_the_sdk_works_without_what_only_posix_has():
    code = """if True:
        import os, pkgutil, sys, importlib, dissat
        import numpy, onnxruntime, tokenizers, asyncio, urllib.request, uuid, concurrent.futures.thread
        for name in ("fork", "register_at_fork", "sched_getaffinity", "getuid", "geteuid", "uname"):
            os.__dict__.pop(name, None)
        for name in [name for name in sys.modules if name.startswith("dissat")]:
            del sys.modules[name]
        sys.modules.update(dict.fromkeys(("fcntl", "resource", "termios", "pwd", "grp")))
        import dissat.cli
        for name in dissat.cli._COMMANDS:
            importlib.import_module(dissat.cli._COMMANDS[name])
        print(len(dissat.SatisfactionMonitor().assess(["Hi", "Hello"]).turns))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "2"


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 4),
        ({"cpu.max": "max 100000"}, 4),
        ({"cpu.max": "250000 100000"}, 2),
        ({"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "300000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_the_default_thread_count_respects_quotas_and_affinity(tmp_path, monkeypatch, files, threads):
    for name, text in {"../../../proc/self/cgroup": "0::/pod/app\n", **files}.items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert default_threads(tmp_path) == threads
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3})
    assert default_threads(tmp_path) == 1
