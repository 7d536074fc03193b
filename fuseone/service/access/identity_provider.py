"""OpenID Connect: the code flow with PKCE, and a person's groups turned into roles."""

import hmac
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import structlog

from fuseone.gate.errors import ForbiddenError, UnauthenticatedError, UnavailableError
from fuseone.policy.approvers import is_group
from fuseone.service.access.sessions import Person
from fuseone.service.process.logs import log_crash
from fuseone.service.settings import OidcSettings

Claims = Mapping[str, Any]


class Provider(OidcSettings):
    """One attempt to sign in is named by a secret `seed` that only the browser keeps.

    Its state, nonce and PKCE verifier all come from the seed, so any replica can finish it.
    """

    async def address(self, seed: str, callback: str) -> str:
        """Where the person proves who they are."""
        secrets = {name: _derived(seed, name) for name in ("state", "nonce", "code_verifier")}
        with _explained():
            return str((await self._client().create_authorization_url(callback, **secrets))["url"])

    async def identify(self, seed: str, callback: str, answer: Mapping[str, str]) -> Person:
        """`answer` is the query with which the provider sent the browser back."""
        state = answer.get("state", "").encode()
        if not (seed and hmac.compare_digest(state, _derived(seed, "state").encode())):
            raise _failed("That sign-in was not started in this browser, or took too long.")
        if "code" not in answer:
            raise _failed("The identity provider did not let you through.")
        with _explained():
            claims = await self._claims(seed, callback, answer["code"])
        return self.person(claims)

    async def _claims(self, seed: str, callback: str, code: str) -> Claims:
        client, verifier = self._client(), _derived(seed, "code_verifier")
        token = await client.fetch_access_token(callback, code=code, code_verifier=verifier)
        token["userinfo"] = claims = await client.parse_id_token(token, _derived(seed, "nonce"))
        complete = self._groups(claims) and claims.get("name")
        if complete or "userinfo_endpoint" not in client.server_metadata:
            return dict(claims)
        return {**await client.userinfo(token=token), **claims}

    def person(self, claims: Claims) -> Person:
        roles = {role for group in self._groups(claims) for role in self.roles.get(group, ())}
        if not roles and self._is_withheld(claims):
            raise ForbiddenError(
                "groups_overage",
                "Your identity provider left your groups out of the sign-in, as Microsoft Entra "
                "does for someone in more than 200. An operator can have it send only the groups "
                "that are assigned to this application, or use app roles and set "
                "FUSEONE_OIDC_GROUPS_CLAIM=roles.",
            )
        if not roles:
            raise ForbiddenError(
                "no_role",
                f"None of your groups (the claim `{self.groups_claim}`) has a role here. "
                "An operator gives groups their roles in FUSEONE_OIDC_ROLES.",
            )
        return Person(
            claims["iss"],
            claims["sub"],
            _name(claims),
            frozenset(roles),
            self._approver_groups(claims),
        )

    def _is_withheld(self, claims: Claims) -> bool:
        """The claim is replaced by a pointer to it (OpenID Connect Core 5.6.2), or by a flag."""
        elsewhere = claims.get("_claim_names")
        pointed_at = isinstance(elsewhere, Mapping) and self.groups_claim in elsewhere
        return pointed_at or (self.groups_claim == "groups" and bool(claims.get("hasgroups")))

    def _approver_groups(self, claims: Claims) -> frozenset[str]:
        """With a mapping, only what it lists: anyone who can make a group could take a name."""
        theirs = self._groups(claims)
        if self.groups is None:
            return frozenset(filter(is_group, theirs))
        return frozenset(name for group in theirs for name in self.groups.get(group, ()))

    def _groups(self, claims: Claims) -> list[str]:
        if self.groups_claim == "email" and claims.get("email_verified") is not True:
            return []
        found: Any = claims
        path = [self.groups_claim] if self.groups_claim in claims else self.groups_claim.split(".")
        for key in path:
            found = found.get(key) if isinstance(found, Mapping) else None
        return [str(each) for each in (found if isinstance(found, list) else [found]) if each]

    def _client(self) -> Any:
        """Made afresh each time, so that a provider's new keys and addresses are seen at once."""
        # Authlib takes long to import, and most processes never need it.
        from fuseone.service.access.oidc_client import Client

        return Client(
            None,
            client_id=self.client_id,
            client_secret=self.client_secret,
            server_metadata_url=f"{self.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": self.scopes, "code_challenge_method": "S256", "timeout": 10},
        )


def _derived(seed: str, purpose: str) -> str:
    return hmac.new(seed.encode(), purpose.encode(), "sha256").hexdigest()


def _name(claims: Claims) -> str:
    """People can often choose their own name, so their address is shown beside it."""
    email = claims.get("email") if claims.get("email_verified") is not False else None
    name = claims.get("name") or claims.get("preferred_username") or email or claims["sub"]
    handle = email or claims["sub"]
    shown = str(name)[:100] + ("" if name == handle else f" ({str(handle)[:100]})")
    return "".join(each if each.isprintable() else " " for each in shown)


def _failed(detail: str) -> UnauthenticatedError:
    return UnauthenticatedError("sign_in_failed", f"{detail} Sign in again.")


@contextmanager
def _explained() -> Iterator[None]:
    """Whatever the provider sends, or fails to send, nobody is signed in and the log says why."""
    from authlib.common.errors import AuthlibBaseError

    try:
        yield
    except AuthlibBaseError as error:
        structlog.get_logger().warning("sign_in_refused", code=str(error.error)[:80])
        raise _failed(f"Signing in with the identity provider failed ({error.error}).") from None
    except Exception as error:
        log_crash("identity_provider_failed", error)
        raise UnavailableError(
            "provider_unavailable", "The identity provider did not answer as one should. Try again."
        ) from None
