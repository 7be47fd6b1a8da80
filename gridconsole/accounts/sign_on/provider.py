"""The conversation with the provider, and the only use of Authlib, which is imported at the first sign-on.

Its description and keys are fetched afresh each time. So a change of keys needs no restart, and when it is down,
people see our page saying so rather than their browser's.
"""

import contextlib
import logging
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError, InvalidUserInfoError, MismatchingIssuerError
from authlib.integrations.django_client import DjangoIntegration, DjangoOAuth2App
from authlib.integrations.requests_client import OAuth2Session
from django.http import HttpRequest
from joserfc.errors import JoseError

from gridconsole.accounts.requests import SUBJECT_PATTERN
from gridconsole.accounts.sign_on.claims import Visitor, claim, visitor_from
from gridconsole.accounts.sign_on.config import PREFIX, SignOn, is_private
from gridconsole.formats.text import one_line
from gridconsole.ui.refusals import Forbidden, Refusal

_TIMEOUT_S = 10
_LONGEST_CAUSE = 300
_NEEDED_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
log = logging.getLogger("sign-on")


class _Session(OAuth2Session):
    def merge_environment_settings(self, *asked: Any, **named: Any) -> Any:
        """requests would let REQUESTS_CA_BUNDLE override the authority that the site named for its provider."""
        merged = super().merge_environment_settings(*asked, **named)
        return {**merged, "verify": self.verify} if isinstance(self.verify, str) else merged


class _Client(DjangoOAuth2App):
    client_cls = _Session


class Provider:
    def __init__(self, config: SignOn) -> None:
        self._config = config
        self._client = _Client(
            DjangoIntegration("provider"),
            client_id=config.client_id,
            client_secret=config.client_secret or None,
            issuer=config.issuer,
            server_metadata_url=f"{config.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": config.scopes, "code_challenge_method": "S256", "default_timeout": _TIMEOUT_S},
        )
        if config.ca_file:
            self._client.client_kwargs["verify"] = config.ca_file

    def begin(self, request: HttpRequest, callback_url: str, destination: str) -> str:
        """Where to send the browser. The state, the nonce and the PKCE verifier are kept in its session."""
        with self._failures_explained():
            self._discover()
            attempt = self._client.create_authorization_url(callback_url)
        self._client.save_authorize_data(request, redirect_uri=callback_url, destination=destination, **attempt)
        return str(attempt["url"])

    def finish(self, request: HttpRequest) -> tuple[Visitor, str]:
        """Who has come back, and the destination that they began with."""
        attempt = self._client.framework.get_state_data(request.session, request.GET.get("state"))
        if not attempt:
            raise Refusal(
                "This sign-in has expired, has been used, or was begun in another browser. Try again.",
                HTTPStatus.BAD_REQUEST,
            )
        if request.GET.get("error") == "access_denied":
            raise Forbidden(f"The sign-in was cancelled, or {self._config.label} did not allow it.")
        with self._failures_explained():
            self._discover()
            claims = self._claims(self._client.authorize_access_token(request))
        return visitor_from(claims, self._config), attempt["destination"]

    def _discover(self) -> None:
        described = self._client.load_server_metadata()
        for endpoint in (*_NEEDED_ENDPOINTS, *described.keys() & {"userinfo_endpoint"}):
            if not is_private(described.get(endpoint, "")):
                raise self._failure(f"It names no https:// address as its {endpoint}.")
        methods = described.get("token_endpoint_auth_methods_supported", ())
        if self._config.client_secret and "client_secret_post" in methods and "client_secret_basic" not in methods:
            self._client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"

    def _claims(self, token: Any) -> dict[str, Any]:
        if not token.get("id_token"):  # Authlib would then pass on whatever the answer called `userinfo`, unverified.
            raise self._failure("It sent no ID token.")
        claims, config = dict(token["userinfo"]), self._config
        if not (isinstance(claims["sub"], str) and SUBJECT_PATTERN.fullmatch(claims["sub"])):
            raise self._failure("Its ID token has no usable subject.")
        is_whole = all(claim(claims, each) is not None for each in (config.name_claim, config.groups_claim))
        if not is_whole and "userinfo_endpoint" in self._client.server_metadata:
            claims = dict(self._client.userinfo(token=token)) | claims
        # Entra ID does this to someone in over 200 groups, who must not be taken for someone in none.
        if claim(claims, config.groups_claim) is None and config.groups_claim in claims.get("_claim_names", ()):
            raise self._failure("It left the groups out, since there are too many. Have it send only those used here.")
        return claims

    @contextlib.contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except MismatchingIssuerError as error:
            said = (error.description or "").partition(" If the provider")[0]
            raise self._failure(f"{PREFIX}ISSUER must be exactly what it calls itself. {said}") from None
        except (InvalidIDTokenError, InvalidUserInfoError, JoseError) as error:
            raise self._failure(f"Its answer could not be verified ({_cause(error)}).") from None
        except AuthlibBaseError as error:
            hint = f" Check {PREFIX}CLIENT_ID and the secret." if error.error == "invalid_client" else ""
            raise self._failure(f"It refused this console's request ({_cause(error)}).{hint}") from None
        except requests.exceptions.SSLError:
            raise self._failure(f"Its certificate is not trusted. Name its authority in {PREFIX}CA_FILE.") from None
        except (requests.ConnectionError, requests.Timeout):
            raise self._failure("It does not answer.") from None
        except requests.HTTPError as error:
            answer = error.response
            assert answer is not None
            raise self._failure(f"It answered {answer.status_code} at {answer.url.partition('?')[0]}.") from None
        # Authlib takes the shape of each answer on trust.
        except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
            log.debug("The provider's answer could not be read.", exc_info=error)
            raise self._failure("Its answer is not OpenID Connect.") from None

    def _failure(self, cause: str) -> Refusal:
        if secret := self._config.client_secret:
            cause = cause.replace(secret, "…")
        message = f"Signing in with {self._config.label} failed. {one_line(cause)[:_LONGEST_CAUSE]}"
        log.warning("%s", message)
        return Refusal(message, HTTPStatus.BAD_GATEWAY)


def _cause(error: AuthlibBaseError | JoseError) -> str:
    return ": ".join(str(part).rstrip(".") for part in (error.error, error.description) if part)
