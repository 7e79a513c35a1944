import pytest

from dissat.conversation import ToolUse
from dissat.tool_results import has_failed

FAILURES = [
    "Error: payment method not found", "KeyError: 'id'", "Traceback (most recent call last):", "Permission denied",
    "<tool_use_error>No such file</tool_use_error>", "503 Service Unavailable", "Request timed out", "Exit code 1",
    '{"error": {"code": 404}}', '{"success": false}', '{"status_code": 500}', '{"status": "error"}', "{'error': 'x'}",
]  # fmt: skip
ANSWERS = [
    None, "", "[]", "Transfer successful", "450", "500 points added", "Error rate: 0.1%", "No errors found",
    "Exit code 0",
    '{"errors": [], "ok": true}', '{"payment": "p1", "status": "failed"}', '["error", "warning"]', "{" * 9000,
]  # fmt: skip


@pytest.mark.parametrize("result", FAILURES)
def test_a_result_that_begins_with_a_failure_is_one(result):
    assert has_failed(ToolUse("run", result=result))


def test_any_other_result_is_an_answer_unless_its_source_marks_it():
    assert [result for result in ANSWERS if has_failed(ToolUse("run", result=result))] == []
    assert all(has_failed(ToolUse("run", result=result, failed=True)) for result in ANSWERS)
