import json

import pytest
import requests

from maskgan_tf.serving.service import Service
from maskgan_tf.serving.settings import ServerSettings
from tests.serving.servers import running


@pytest.fixture(scope="session")
def service(infiller):
    return Service(infiller, ServerSettings())


@pytest.fixture(scope="session")
def url(service):
    with running(service) as address:
        yield address


@pytest.fixture
def post(url):
    """Posts JSON, checks the status, and returns the reply, which must be strict JSON."""

    def send(route, body, status=200, **options):
        response = requests.post(url + route, body if isinstance(body, bytes) else json.dumps(body), **options)
        assert response.status_code == status, response.text
        return json.loads(response.content, parse_constant=pytest.fail)

    return send
