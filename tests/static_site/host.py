"""A plain file host on loopback, for the tests and the benchmark of the static site. It sets no special header."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Files(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        if not self.server.interfere(self):
            super().do_GET()

    def copyfile(self, source, target):
        super().copyfile(source, target)
        self.server.sent.append(source.tell())

    def log_message(self, *arguments):
        pass


class Host(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(_Files, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}/"
        #: The paths that were asked for, and the bytes of each file that was sent.
        self.requested, self.sent = [], []
        #: Given a request's handler, it returns True if it has dealt with the request itself.
        self.interfere = lambda handler: False

    def handle_error(self, request, client_address):
        """A browser that cancels a download closes the connection."""


@contextmanager
def hosting(folder):
    with Host(folder) as host:
        threading.Thread(target=host.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()
