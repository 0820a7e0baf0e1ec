import os
from unittest import mock

import pytest

from firnline.core.checks.check import Refusal


@pytest.fixture(autouse=True)
def own_environment():
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def lab(campaign):
    """A folder beside the campaign."""
    (campaign.path.parent / "lab").mkdir()
    return campaign.path.parent / "lab"


@pytest.fixture
def refusal(campaign):
    """Launches again. Returns the refusal, or an empty text."""

    def launch():
        try:
            campaign.launch()
        except Refusal as refused:
            return str(refused)
        return ""

    return launch
