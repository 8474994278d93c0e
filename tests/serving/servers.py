"""Running an app on a free loopback port, in a thread of the tests' own process."""

import contextlib
import threading

from maskgan_tf.serving import server
from maskgan_tf.serving.app import create_app
from maskgan_tf.serving.settings import ServerSettings


@contextlib.contextmanager
def running(service, **options):
    """Yields the address. The model is `service`'s, so that another set of guards costs no second warm-up."""
    settings = ServerSettings(**{"port": 0} | options)
    listener = server.claim_port(settings)
    listener.listen()
    http = server.http_server(create_app(service, settings))
    thread = threading.Thread(target=http.run, args=([listener],), daemon=True)
    url = server.url_of(listener)
    thread.start()
    try:
        yield url
    finally:
        http.should_exit = True
        thread.join()
