import pytest

# They need root and a machine of their own: see `make test-nodes`, which names them.
collect_ignore = ["nodes"]


@pytest.fixture(scope="session")
def anyio_backend():
    """Tests marked `anyio` run on asyncio."""
    return "asyncio"
