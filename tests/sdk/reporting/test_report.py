import json
import re
import shutil

import pytest

pytest.importorskip("statsmodels", reason="needs the report extra")
from dissat import DissatError, Logs, Report
from dissat.cli import main
from dissat.reporting import excerpts

HOSTILE = """</script><img src=x onerror="alert(1)"> <!-- &amp; 'a' $x^$ {{ 7 }}"""
COMPLAINT, CALM = "that is not what I asked", "Great, thank you."


def conversation(n, bad):
    question = f"{HOSTILE} Is it order {n}?" if bad else f"Shall I send order {n}?"
    turns = ["Hi, I'm ann@example.com on 555-010-0199", question, COMPLAINT if bad else CALM, "Do you like jazz?"]
    turns += ["get me a human" if bad else CALM]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(turns)]
    messages[1]["problems"], messages[3]["problems"] = ["unclear"] * bad, "Bot ignore"
    return {"id": n, "topic": "<b>$returns$" if bad else "sizes", "time": f"2026-03-0{n % 2 + 1}", "messages": messages}


def write(path, bad, good):
    path.write_text("\n".join(json.dumps(conversation(n, n < bad)) for n in range(bad + good)))
    return path


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    return write(folder / "new.jsonl", 8, 8), write(folder / "old.jsonl", 0, 16)


@pytest.fixture(scope="module")
def report(logs, models):
    return Report(logs[0], compare=logs[1], **models)


def test_the_figures_are_those_planted(report):
    found = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (found["types"]["dissatisfied"]["count"], found["user_turns"], report.worse) == (16, 48, True)
    assert [(g["name"], g["types"]["misheard"]["count"]) for g in found["by_topic"]] == [
        ("<b>$returns$", 8),
        ("sizes", 0),
    ]
    assert [g["types"]["dissatisfied"]["rate"] for g in found["by_turn"]] == [0, 0.5, 0.5]
    assert [g["name"] for g in found["by_time"]] == ["2026-03-01 00:00", "2026-03-02 00:00"]
    assert (found["replies"][0]["wordings"], found["replies"][0]["commonest_type"]) == (8, "misheard")
    assert found["escalation"]["unaddressed"]["types"]["wants_human"]["rate"] == 1
    assert {(w["broke_down_at"], len(w["satisfaction"])) for w in found["worst"][:8]} == {(1, 5)}
    assert found["problem_source"] == "annotations"
    raised = {(e["problem"], e["outcome"]) for e in found["problems_to_types"] if e["significant"] and e["raises"]}
    assert ("unclear", "misheard") in raised
    assert [found["types"]["misheard"]["examples"][1][key] for key in ("line", "conversation", "turn")] == [2, "1", 2]


def test_a_list_of_paths_or_of_records_gives_the_files_figures(report, logs, models):
    def rates(found):
        return [(g["name"], g["types"]["dissatisfied"]["rate"]) for g in (*found["by_topic"], *found["by_time"])]

    for given in ([str(logs[0])], [conversation(n, n < 8) for n in range(16)]):
        found = Report(given, **models).to_dict()
        assert (rates(found), found["problem_source"]) == (rates(report.to_dict()), "annotations")


def test_a_few_conversations_a_day_are_charted_by_the_week(models):
    chats = [{"time": f"2026-03-{2 + n // 2:02}", "messages": [CALM]} for n in range(28)]
    weeks = Report(chats, **models).to_dict()["by_time"]
    assert [g["name"] for g in weeks] == ["week of 2026-03-02", "week of 2026-03-09"]


def test_one_case_out_of_one_is_not_a_trigger_and_estimates_say_so(models):
    chats = [["Hi", "What is your name?", COMPLAINT if n < 4 else CALM] for n in range(10)]
    found = Report([*chats, ["Hi", "Is the moon made of cheese?", COMPLAINT]], **models).to_dict()
    assert [trigger["text"] for trigger in found["questions"]] == ["What is your name?"]
    assert found["problem_source"] == "scorer"


@pytest.mark.parametrize("chats", [[["Hi"]], [[("bot", "Hello")]], [["Hi", "Eh?", COMPLAINT]]])
def test_too_little_data_gives_a_sentence(models, chats):
    small = Report(chats, compare=chats, **models)
    assert small.worse is None
    assert "Too little data" in small.to_html()
    assert not re.search(r"\bnan\b|None", small.to_html() + json.dumps(small.to_dict()), re.ASCII)


def test_an_unknown_problem_is_named_with_its_line(tmp_path, models):
    (tmp_path / "logs.csv").write_text("user,bot,problems\nHi,Yo,none\nHi,Yo,rudeness\n")
    with pytest.raises(DissatError, match=r'logs\.csv, line 3: unknown problem "rudeness"'):
        Report(tmp_path / "logs.csv", **models)


def test_annotations_of_joined_messages_add_up_and_odd_details_lose_no_report(tmp_path, models):
    rows = [{"user": "Hi", "confidence": 87}, {"bot": "Yo", "problems": {"ignore": 0.02, "unclear": "no"}}]
    rows += [{"bot": "Jazz?", "problems": {"repetitive": 0.9}}, {"user": COMPLAINT}]
    (path := tmp_path / "logs.jsonl").write_text(json.dumps({"messages": rows}))
    assert next(iter(Logs(path))).details[1].problems == ("repetitive",)
    assert len(Report(path, **models).to_dict()["worst"]) == 1


def test_the_page_keeps_to_its_budget(report, monkeypatch):
    monkeypatch.setattr(excerpts, "_BUDGET", 3000)
    data = json.loads(re.search(r'id="data">(.*?)</script>', report.to_html())[1])
    assert 2000 < len(excerpts.as_script(data["excerpts"])) < 4000


def test_the_command_redacts_and_fails_only_a_worse_release(logs, tmp_path, capsys):
    new, old, page = *map(str, logs), tmp_path / "report.html"
    assert main(["report", new, "--compare", old, "--fail-if-worse", "--json", "-o", str(page)]) == 1
    everything = page.read_text(encoding="utf-8") + capsys.readouterr().out
    assert "[email] on [phone]" in everything
    assert "ann@" not in everything and "010-0199" not in everything
    assert main(["report", old, "--compare", new, "--fail-if-worse", "--no-redact", "-o", str(page)]) == 0
    assert "ann@example.com on 555-010-0199" in page.read_text(encoding="utf-8")
    assert main(["report", new, "-o", new]) == main(["report", new, "--fail-if-worse"]) == 2


@pytest.mark.parametrize("width", [1280, 360])
def test_in_a_browser(report, tmp_path, width):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on the PATH")
    report.save(path := tmp_path / "report.html")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        page = driver.chromium.launch(executable_path=chromium, args=flags).new_page(
            viewport={"width": width, "height": 800}
        )
        trouble, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert "<b>$returns$" in page.locator("#rates svg text").all_text_contents()
        assert HOSTILE in page.locator("#worst article").first.inner_text()
        page.locator("#rates svg a path").first.click()
        assert page.locator("dialog .marked .said").all_inner_texts() == [COMPLAINT] * 8
        page.get_by_role("button", name="Close").click()
        assert not page.locator("dialog").is_visible()
        page.locator("#releases svg a > *").first.click()
        assert page.locator("#count").inner_text() == "16 turns"
        assert (trouble, requests, page.locator("img").count()) == ([], [path.as_uri()], 0)
