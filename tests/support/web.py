"""The daemon's HTTP endpoints."""

import re
import urllib.error
import urllib.request

LISTEN = ("--set", "http.listen=127.0.0.1:0")


class Web:
    """For a daemon that was started with LISTEN."""

    def __init__(self, daemon):
        self.address = daemon.wait_until(lambda: re.search(r"serving http://(\S+)/", daemon.stderr), "HTTP")[1]
        self.url = f"http://{self.address}"

    def get(self, path):
        """(status, body)"""
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def metric(self, name):
        """The sum of its series."""
        return sum(map(float, re.findall(rf"(?m)^enrichd_{name}(?:{{.*}})? (\S+)$", self.get("/metrics")[1])))
