import pytest


@pytest.fixture
def loads(campaign, monkeypatch):
    """The file in which the model of `forecasts` lists the checkpoints that it loads."""
    monkeypatch.setenv("LOADS", str(campaign.path / "loads"))
    return campaign.path / "loads"
