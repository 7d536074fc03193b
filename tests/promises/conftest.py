import pytest

from tests.support.embedded import embedded


@pytest.fixture(scope="module")
def site(install_for_module, request):
    """An embedded service under the module's PACK, with an integrator as `bot`."""
    with embedded(install_for_module(request.module.PACK)) as site:
        site.bot = site.client("bot", "integrator")
        yield site
