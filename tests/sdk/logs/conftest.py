import pytest

from dissat import Logs


@pytest.fixture
def logs(tmp_path):
    def of(content, **options):
        (tmp_path / "log").write_text(content, encoding="utf-8")
        return Logs(tmp_path / "log", **options)

    return of
