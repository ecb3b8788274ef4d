"""A user of the console's API."""

import json
import re
from http.client import HTTPConnection

from tests.support.project import wait_for


class Client:
    def __init__(self, run, token=None):
        link = re.compile(r"http://127\.0\.0\.1:(\d+)/\?token=(\S*)")
        wait_for(lambda: link.search(run.log) or run.code is not None)
        assert run.code is None, run.log
        port, shown = link.search(run.log).groups()
        self.port, self.token = int(port), token or shown

    def send(self, method, path, body=None, meanwhile=lambda: None, **changes):
        """A header that is given as None is left out. `meanwhile` is called once the request is sent."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        headers |= {name.replace("_", "-"): value for name, value in changes.items()}
        connection = HTTPConnection("127.0.0.1", self.port, timeout=20)
        try:
            sent = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, sent, {name: value for name, value in headers.items() if value})
            meanwhile()
            response = connection.getresponse()
            response.text = response.read().decode()
        finally:
            connection.close()
        return response

    def call(self, method, name, body=None, status=200):
        response = self.send(method, f"/api/{name}", body)
        assert response.status == status, response.text
        return json.loads(response.text)

    def get(self, name, status=200):
        return self.call("GET", name, status=status)

    def post(self, name, status=200, /, **body):
        return self.call("POST", name, body, status)
