"""Stands in for Apache's mod_auth_openidc with `AuthType oauth20`, in front of Keystone's federated login."""

import json
import re
import urllib.parse
import urllib.request
from collections.abc import Callable

PROTECTED = re.compile(r"/v3/OS-FEDERATION/identity_providers/[^/]+/protocols/openid/auth")
CLAIM_PREFIX = "OIDC-"
CLAIM_DELIMITER = ";"


class OpenIdGuard:
    """Has the identity provider introspect the bearer token (RFC 7662), and hands its claims to Keystone's mapping."""

    def __init__(self, application: Callable):
        self._application = application
        self._introspection_url: str | None = None
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def trust(self, introspection_url: str) -> None:
        self._introspection_url = introspection_url

    def __call__(self, environ, start_response):
        if not PROTECTED.fullmatch(environ["PATH_INFO"]):
            return self._application(environ, start_response)
        claims = self._claims_of(environ.get("HTTP_AUTHORIZATION", ""))
        if not claims.get("active"):
            headers = [("Content-Type", "text/html"), ("WWW-Authenticate", 'Bearer error="invalid_token"')]
            start_response("401 Unauthorized", headers)
            return [b"<h1>Unauthorized</h1>"]
        for name, value in claims.items():
            environ[CLAIM_PREFIX + name] = CLAIM_DELIMITER.join(value) if isinstance(value, list) else str(value)
        environ["REMOTE_USER"] = claims["sub"]
        return self._application(environ, start_response)

    def _claims_of(self, authorization: str) -> dict:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or self._introspection_url is None:
            return {}
        with self._opener.open(self._introspection_url, urllib.parse.urlencode({"token": token}).encode()) as response:
            return json.load(response)
