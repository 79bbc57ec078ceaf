import pytest

from tests.support.doctor import Doctor


@pytest.fixture
def doctor(tmp_path, rabbit):
    return Doctor(tmp_path, rabbit.url)
