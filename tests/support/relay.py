"""A TCP relay in front of a server, to make an outage without stopping it."""

import socket
import threading
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, port, host="127.0.0.1"):
        self._server = (host, port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._open = set()
        self._is_cut = False
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def cut(self):
        """Drops every connection, and each new one at once. The port stays ours."""
        self._drop_all()
        try:
            yield
        finally:
            self._is_cut = False

    def close(self):
        self._drop_all()
        _hang_up(self._listener)
        self._listener.close()

    def _drop_all(self):
        with self._lock:
            self._is_cut = True
            for connection in self._open:
                _hang_up(connection)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            pair = {client, server}
            for connection in pair:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                if self._is_cut:
                    return
                self._open |= pair
            back = threading.Thread(target=_copy, args=(server, client), daemon=True)
            back.start()
            _copy(client, server)
            back.join()
            with self._lock:
                self._open -= pair


def _copy(source, destination):
    with suppress(OSError):
        while data := source.recv(65536):
            destination.sendall(data)
    _hang_up(source)
    _hang_up(destination)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
