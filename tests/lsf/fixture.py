import pytest

from tests.lsf.stand_in import StandIn


@pytest.fixture
def lsf(tmp_path_factory, monkeypatch):
    """A stand-in LSF, which this test and whatever it starts find on the PATH."""
    stand_in = StandIn(tmp_path_factory.mktemp("lsf") / "state")
    for name, value in stand_in.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("LSF_UNIT_FOR_LIMITS", raising=False)
    yield stand_in
    stand_in.close()
