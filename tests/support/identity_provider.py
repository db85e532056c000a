"""A real OpenID provider (`oidc-provider-mock`) on loopback."""

import json
import logging
import os
import threading
import time
from contextlib import ExitStack
from unittest.mock import patch
from urllib.parse import parse_qs, quote, urlencode, urlsplit

import jwt
import oidc_provider_mock
from cryptography.hazmat.primitives.asymmetric import rsa
from pydantic import SecretStr
from werkzeug.serving import make_server
from werkzeug.wrappers import Response

from tests.support.gateways import local_client

CLIENT_ID, CLIENT_SECRET = "gateway", "client-secret"
ROLES = {"app": ("staff",), "editor": ("records",), "auditor": ("audit",), "operator": ("ops",)}


class IdentityProvider:
    """Use as `with IdentityProvider() as provider`, and give a gateway `provider.settings()`.

    `sign_in` plays the person in an authorization-code flow, and `token` runs a whole one.
    For tokens that a sound provider would not make, `publish` a key of your own and `mint` them.
    While `down` is set, it answers 503. `requests` lists the paths asked for.
    """

    def __enter__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.down, self.requests, self.published = False, [], None
        self._provider = oidc_provider_mock.app()
        with ExitStack() as stack:
            stack.enter_context(patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1"))
            server = make_server("127.0.0.1", 0, self._serve, threaded=True)
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(server.server_close)
            stack.callback(server.shutdown)
            self.issuer = f"http://127.0.0.1:{server.server_port}"
            self._http = stack.enter_context(local_client(self.issuer))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def settings(self, **overrides):
        return {
            "oidc_issuer": self.issuer,
            "oidc_audience": CLIENT_ID,
            "oidc_client_id": CLIENT_ID,
            "oidc_client_secret": SecretStr(CLIENT_SECRET),
            "oidc_roles": ROLES,
            **overrides,
        }

    def sign_in(self, authorization_url, user, **claims):
        """Approve a request to sign in, and return the URL that the browser is sent back to."""
        self._http.put(f"/users/{quote(user, safe='')}", json=claims).raise_for_status()
        reply = self._http.post(authorization_url, data={"sub": user})
        assert reply.is_redirect, reply.text
        return reply.headers["location"]

    def token(self, user, client_id=CLIENT_ID, **claims):
        """An ID token for `user`, with `client_id` as its audience."""
        back = {"redirect_uri": f"{self.issuer}/back"}
        query = urlencode(
            back | {"client_id": client_id, "response_type": "code", "scope": "openid"}
        )
        location = self.sign_in(f"/oauth2/authorize?{query}", user, **claims)
        code = parse_qs(urlsplit(location).query)["code"][0]
        reply = self._http.post(
            "/oauth2/token",
            data=back | {"grant_type": "authorization_code", "code": code},
            auth=(client_id, CLIENT_SECRET),
        )
        return reply.raise_for_status().json()["id_token"]

    def publish(self, key_id, key=None, algorithm="RS256", *, keep=False, **fields):
        """Rotate to a new key, which `mint` then signs with. With `keep`, the old ones stay."""
        key = key or rsa.generate_private_key(65537, 2048)
        jwk = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
        self.published = [*(self.published if keep else ()), jwk | {"kid": key_id, **fields}]
        self.signer = {"key": key, "algorithm": algorithm, "headers": {"kid": key_id}}

    def mint(self, signer=None, **claims):
        """A token with these claims over sound ones. A claim of `...` is left out."""
        sound = {"iss": self.issuer, "aud": CLIENT_ID, "sub": "u-1", "exp": int(time.time()) + 600}
        claims = {name: value for name, value in (sound | claims).items() if value is not ...}
        return jwt.encode(claims, **self.signer | (signer or {}))

    def _serve(self, environ, start_response):
        self.requests.append(environ["PATH_INFO"])
        if self.down:
            return Response(status=503)(environ, start_response)
        if self.published is not None and environ["PATH_INFO"] == "/jwks":
            reply = Response(json.dumps({"keys": self.published}), mimetype="application/json")
            return reply(environ, start_response)
        return self._provider(environ, start_response)
