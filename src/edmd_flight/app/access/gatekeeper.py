"""The two checks on every request: admission at a door, and authorisation in a use case."""

import time
from collections.abc import Mapping

from domain.errors import PermissionDenied, Unauthenticated
from domain.signatures import MAKO_HEADER, STANDARD_HEADER, is_signed
from edmd_flight.app import metrics
from edmd_flight.app.access.authenticator import choose_authenticator
from edmd_flight.app.access.policy import Action, Policy
from edmd_flight.app.access.principal import Principal
from edmd_flight.app.access.rate_limiter import RateLimiter
from edmd_flight.app.access.token_bucket import Clock
from edmd_flight.config import Config


class Gatekeeper:
    """Guards one server. Thread-safe; making one does no network I/O.

    `clock` paces the rate limits and key refreshes. Tokens expire by the time of day.
    """

    def __init__(self, config: Config, clock: Clock = time.monotonic) -> None:
        self._tenants = frozenset(config.identity.tenants)
        self._authenticator = choose_authenticator(config, clock)
        self._rate_limiter = RateLimiter(config.rate_limit, self._tenants, clock)
        self._policy = Policy(self._tenants)
        self._marktd = Principal("marktd", config.identity.tenant, frozenset({"msb"}))
        self._event_secret = config.webhook.inbound_secret
        self._takes_unsigned = config.webhook.allow_unsigned_events or config.allow_insecure_no_auth

    def admit(self, authorization: str | None) -> Principal:
        """Identify the caller from the raw header value, and count the request.

        Only admitted requests are counted, so strangers cannot use up anyone's allowance.

        Raises:
            Unauthenticated: The credential is missing or not valid.
            PermissionDenied: It is valid, but for a tenant that this server does not serve.
            RateLimited: The tenant, or all tenants together, sent too many requests.
            Unavailable: The identity provider cannot be reached, and no keys are cached.
        """
        principal = self._authenticator.authenticate(authorization)
        if principal.tenant not in self._tenants:
            raise PermissionDenied(f"This server does not serve the tenant {principal.tenant!r}.")
        self._rate_limiter.charge(principal.tenant)
        return principal

    def check_event_headers(self, headers: Mapping[str, str]) -> None:
        """Raise `Unauthenticated` if no body could make the event acceptable."""
        if self._event_secret is None and not self._takes_unsigned:
            raise Unauthenticated("This server takes no events: set [webhook] inbound_secret.")
        if self._event_secret is not None and not {MAKO_HEADER, STANDARD_HEADER} & set(headers):
            raise Unauthenticated(f"The event needs a {MAKO_HEADER} or {STANDARD_HEADER} header.")

    def admit_event(self, headers: Mapping[str, str], body: bytes) -> Principal:
        """Like `admit`, for the webhook. Its secret is a credential of the first tenant."""
        self.check_event_headers(headers)
        secret = self._event_secret
        if secret is not None and not is_signed(
            secret.get_secret_value(), headers, body, time.time()
        ):
            raise Unauthenticated("The event's signature is wrong, or too old.")
        self._rate_limiter.charge(self._marktd.tenant)
        return self._marktd

    def allows(self, principal: Principal, action: Action) -> bool:
        return self._policy.allows(principal, action)

    def authorise(self, principal: Principal, action: Action) -> None:
        """Raise `PermissionDenied` unless the policy lets the caller take the action."""
        if not self.allows(principal, action):
            metrics.REFUSED.labels(PermissionDenied.reason).inc()
            roles = ", ".join(sorted(principal.roles)) or "none"
            raise PermissionDenied(
                f"The action {action} is not permitted to {principal.name} (roles: {roles})."
            )
