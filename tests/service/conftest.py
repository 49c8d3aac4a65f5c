import pytest

from app.config.loading import default_configuration
from app.service.driver import Driver
from app.web.api.status import Status
from tests.fakes import RecordingEngine


@pytest.fixture
def status():
    return Status(RecordingEngine(), default_configuration())


@pytest.fixture
def writes():
    return []


@pytest.fixture
def driver(status, writes):
    return Driver(status, writes.append, writes.append)
