import re

import httpx
import pytest

from soundpost_trainer.console import access
from soundpost_trainer.console.server import serving
from soundpost_trainer.fleet.registry import keys
from soundpost_trainer.fleet.registry.database import Registry


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path / "trainer", create=True)
    keys.ensure(registry)
    return registry


@pytest.fixture
def address(registry):
    with serving(registry.data_dir, port=0) as address:
        yield address


class Visitor(httpx.Client):
    @property
    def csrf(self):
        return re.search(r'name="csrf" value="(\w+)"', self.get("/").text)[1]

    def submit(self, path, **fields):
        """Gives the notice on the page that follows."""
        page = self.post(path, data={"csrf": self.csrf} | fields, follow_redirects=True)
        assert page.status_code == 200, page.text
        return re.search(r'class="notice.*?<span>(.*?)</span>', page.text, re.DOTALL)[1]


@pytest.fixture
def stranger(address):
    with Visitor(base_url=address, trust_env=False, verify=False, timeout=90) as client:
        yield client


@pytest.fixture
def operator(registry, address):
    with Visitor(base_url=address, trust_env=False, verify=False, timeout=90) as client:
        client.get(access.login_link(registry))
        yield client
