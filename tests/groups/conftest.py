import pytest

from tests.api.rig import serving


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model) as started:
        yield started


@pytest.fixture
async def backend(api):
    return api.client_for(await api.key())
