import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest
from dealing_work import die, process_ids, threads_of_a_model

from dissat import DissatError, DissatLabeller, Logs
from dissat.cli import main
from dissat.cli.label import _rows
from dissat.conversation import Conversation, alternating
from dissat.dealing.dealer import dealt
from dissat.dealing.orders import answer, order_for, results_in
from dissat.threads import default_workers

SHOP = Path(__file__).parents[3] / "examples" / "shop-v1.jsonl"
ON_LOOPBACK = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
SMALL_BATCHES = "import sys, dissat.cli, dissat.dealing.dealer as d; d._BATCH_SIZE = 3000; sys.exit(dissat.cli.main())"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("dissat.dealing.dealer._BATCH_SIZE", 3000)


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "log.jsonl").write_bytes(b"\n".join(SHOP.read_bytes().splitlines()[:16]))
    return str(path)


@pytest.fixture
def labels(tmp_path):
    (path := tmp_path / "labels.jsonl").write_text(
        '{"text": "where is my parcel", "types": ["shipping"]}\n{"text": "thanks", "types": []}\n'
    )
    return path


def chats(count):
    return (Conversation(alternating([f"{n} {'a' * 1500}"])) for n in range(count))


def is_running(process):
    status = Path(f"/proc/{process}/status")
    return status.exists() and "zombie" not in status.read_text()


@pytest.mark.parametrize("command", [["label", "--neighbours"], ["monitor"], ["report", "--json"]])
def test_workers_give_what_one_process_does(command, log, capsys, monkeypatch):
    if command[0] == "report":
        pytest.importorskip("statsmodels", reason="needs the report extra")
    started, popen = [], subprocess.Popen.__init__
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *a, **k: started.append(a) or popen(*a, **k))
    monkeypatch.setattr("dissat.cli.options.default_workers", lambda: 2)
    assert main([*command, log, "--device", "cpu", "--threads", "1"]) == 0
    alone, count = capsys.readouterr(), len(started)
    assert main([*command, log, "--device", "cpu"]) == 0
    spread = capsys.readouterr()
    assert (spread.out, spread.err.splitlines()[-1]) == (alone.out, alone.err.splitlines()[-1])
    assert len(started) == count + 2


def test_a_small_log_starts_no_process_and_a_large_one_is_read_only_a_little_ahead():
    assert {process for _, process in dealt(process_ids, chats(4), workers=2)} == {os.getpid()}
    read = []
    found = dealt(process_ids, (read.append(chat) or chat for chat in chats(100)), workers=2)
    first = next(found)
    assert len(read) == 10
    pairs = [first, *found]
    assert [chat for chat, _ in pairs] == read
    assert len({process for _, process in pairs} - {os.getpid()}) == 2


def test_workers_start_before_a_large_file_is_read_and_give_the_same_rows(log, capsys, monkeypatch):
    monkeypatch.setattr("dissat.dealing.dealer._BATCH_SIZE", Path(log).stat().st_size // 4)
    started, popen, read = threading.Semaphore(0), subprocess.Popen.__init__, Logs.__iter__
    assert main(["monitor", log, "--device", "cpu", "--workers", "1"]) == 0
    alone = capsys.readouterr().out

    def once_both_have_started(logs):
        assert started.acquire(timeout=30) and started.acquire(timeout=30)
        yield from read(logs)

    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *a, **k: popen(*a, **k) or started.release())
    monkeypatch.setattr(Logs, "__iter__", once_both_have_started)
    assert main(["monitor", log, "--device", "cpu", "--workers", "2"]) == 0
    assert capsys.readouterr().out == alone


@pytest.mark.parametrize("count, ending", [(8, [1, 1]), (9, [1, 1, 1])])
def test_the_last_batches_are_smaller(count, ending):
    sizes = []
    list(dealt(lambda batch: sizes.append(len(batch)) or batch, chats(count)))
    assert sizes == [2, 2, 2, *ending]


def test_a_worker_keeps_to_one_thread():
    assert {threads for _, threads in dealt(threads_of_a_model, chats(6), workers=2)} == {(1, "1")}


def test_an_error_in_a_worker_reads_as_it_does_in_one_process(tmp_path, capsys):
    rows = [{"id": n, "role": "user", "text": "a" * 3000, "latency": 1 if n < 5 else 1e12} for n in range(6)]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    said = []
    for workers in "12":
        assert main(["monitor", str(path), "--workers", workers, "-o", str(tmp_path / "out.csv")]) == 2
        said.append(capsys.readouterr().err.splitlines()[-1])
    assert said[0] == said[1] and "line 6: a latency" in said[0]
    assert list(tmp_path.iterdir()) == [path]


def test_a_worker_that_dies_is_an_error_and_no_hang():
    with pytest.raises(DissatError, match="ended with status 9; if memory ran out"):
        list(dealt(die, chats(20), workers=2))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_no_worker_outlives_its_dealer(ending):
    code = """if True:
        import itertools, signal
        from dealing_work import process_ids
        from dissat.conversation import Conversation, alternating
        from dissat.dealing.dealer import dealt
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _, process in dealt(process_ids, itertools.repeat(Conversation(alternating(["a" * 200_000]))), 2):
            print(process, flush=True)
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, env=environment) as dealer:
        workers = set()
        while len(workers) < 2:
            workers.add(int(dealer.stdout.readline()))
        dealer.send_signal(getattr(signal, ending))
        dealer.communicate()
    deadline = time.monotonic() + 120
    while any(map(is_running, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, workers))


def test_a_worker_refuses_other_labels_or_another_release(labels):
    order = order_for(partial(_rows, DissatLabeller(labels=labels), False))
    with pytest.raises(DissatError, match="another dissat"):
        results_in(answer(order._replace(version="0.0.1"), b""))
    labels.write_text('{"text": "thanks", "types": ["stop"]}\n')
    with pytest.raises(DissatError, match=r"labels\.jsonl missing or different"):
        results_in(answer(order, b""))


def test_labels_added_in_memory_reach_the_workers(log, labels):
    labeller = DissatLabeller(labels=labels)
    labeller.add(next(iter(Logs(log))).turns[0].text, ["price"])
    (_, rows), *_ = dealt(partial(_rows, labeller, False), Logs(log), workers=2)
    assert (rows[0]["source"], rows[0]["types"]["price"]) == ("stored", 1)


@pytest.mark.parametrize(
    ("name", "limit", "workers"),
    [
        ("memory.max", "max", 64),
        ("memory.max", "2000000000", 4),
        ("memory/memory.limit_in_bytes", "300000000", 1),
        ("cpu.max", "800000 100000", 8),
    ],
)
def test_there_is_a_worker_for_each_core_that_a_container_has_memory_for(tmp_path, monkeypatch, name, limit, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "sys/fs/cgroup/memory").mkdir(parents=True)
    (tmp_path / "sys/fs/cgroup" / name).write_text(f"{limit}\n")
    assert default_workers(tmp_path) == workers


@pytest.mark.parametrize("address", ["local", "", "auto", "ray://", "127.0.0.1", "127.0.0.1:port", "[::1"])
def test_no_address_makes_ray_start_a_cluster(address, log, monkeypatch, capsys):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["label", log, "--ray", address]) == 2
    assert "the address of a running Ray cluster is" in capsys.readouterr().err


def test_an_address_where_nothing_listens_is_refused_at_once(log, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert main(["label", log, "--ray", address]) == 2
        assert f"found no Ray cluster at {address}" in capsys.readouterr().err
        assert main(["label", log, "--ray", address, "--workers", "2"]) == 2
        assert "not both" in capsys.readouterr().err
    assert main(["label", log, "--workers", "0"]) == 2


@pytest.fixture
def cluster():
    pytest.importorskip("ray", reason="needs the ray extra")
    # Ray's API server asks cloud metadata addresses where it is, even with usage statistics off. So start none.
    code = """if True:
        import ray, sys, unittest.mock, ray._private.node
        with unittest.mock.patch.object(ray._private.node.Node, "start_api_server"):
            found = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8)
        print(found.address_info["gcs_address"], found.address_info["session_dir"], flush=True)
        sys.stdin.read()
        ray.shutdown()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | ON_LOOPBACK, **pipes) as head:
        address, folder = head.stdout.readline().split()
        assert address.startswith("127.0.0.1:")
        yield address
    shutil.rmtree(folder, ignore_errors=True)


def test_a_ray_cluster_gives_what_one_process_does(cluster, log, labels, capsys):
    # This driver cannot run a model, so the results must be the cluster's.
    code = "import dissat.engine.runtime as r; r.Session.run = None; " + SMALL_BATCHES
    for command, driver in ((["label", log, "--labels", str(labels)], code), (["monitor", log], SMALL_BATCHES)):
        assert main([*command, "--workers", "1"]) == 0
        there = [sys.executable, "-c", driver, *command, "--ray", cluster]
        assert subprocess.check_output(there, env=os.environ | ON_LOOPBACK, text=True) == capsys.readouterr().out
