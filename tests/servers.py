"""Real HTTP servers for tests, on loopback."""

import threading
import time
from contextlib import contextmanager

import uvicorn

from shared.web import base_url, listen


@contextmanager
def serve_app(app):
    """Run an ASGI app on a free port in a thread, and yield its base URL."""
    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    )
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                assert thread.is_alive(), "the server failed to start"
                time.sleep(0.005)
            yield base_url(listener)
        finally:
            server.should_exit = True
            thread.join(timeout=30)
