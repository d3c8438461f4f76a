"""Calls between the sandbox's Python and TypeScript halves: POST /<name> with JSON, answered with JSON."""

import json
import logging
import urllib.error
import urllib.request
from collections.abc import Callable


class Refused(Exception):
    """The simulated orchestration turned the call down."""


class Backend:
    def __init__(self, url: str):
        self._url = url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, procedure: str, **arguments):
        request = urllib.request.Request(f"{self._url}/{procedure}", json.dumps(arguments).encode())
        try:
            with self._opener.open(request) as response:
                return json.load(response)["result"]
        except urllib.error.HTTPError as error:
            raise Refused(json.load(error)["message"]) from error


def with_controls(application: Callable, controls: dict[str, Callable]) -> Callable:
    """Serves `controls` under /sandbox/, beside a service's own WSGI application."""

    def dispatch(environ, start_response):
        path = environ["PATH_INFO"]
        if not path.startswith("/sandbox/"):
            return application(environ, start_response)
        try:
            arguments = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
            status, body = "200 OK", {"result": controls[path.removeprefix("/sandbox/")](**arguments)}
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", path)
            status, body = "500 Internal Server Error", {"message": str(error)}
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(body).encode()]

    return dispatch
