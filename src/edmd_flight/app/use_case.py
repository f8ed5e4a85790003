"""How use cases are declared and called. Doors can run one only through `App.call`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar, get_type_hints

from edmd_flight.app.access import Action, Gatekeeper, Principal
from edmd_flight.config import Config
from edmd_flight.store.archiver import Archiver
from edmd_flight.store.cold.warehouse import Warehouse
from edmd_flight.store.database import Database

Request = TypeVar("Request")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Context:
    """What a use case works with. Its caller is already authorised."""

    caller: Principal
    config: Config
    database: Database
    archiver: Archiver

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    @property
    def warehouse(self) -> Warehouse:
        return self.archiver.warehouse


@dataclass(frozen=True)
class UseCase(Generic[Request, Result]):
    name: str
    action: Action
    request_type: type[Request]
    result_type: type[Result]
    handler: Callable[[Context, Request], Result]


def use_case(
    action: Action,
) -> Callable[[Callable[[Context, Request], Result]], UseCase[Request, Result]]:
    """Declare `handler(context, request)` a use case. Its annotations give its models."""

    def declare(handler: Callable[[Context, Request], Result]) -> UseCase[Request, Result]:
        hints = get_type_hints(handler)
        return UseCase(handler.__name__, action, hints["request"], hints["return"], handler)

    return declare


@dataclass(frozen=True)
class App:
    config: Config
    database: Database
    archiver: Archiver
    gatekeeper: Gatekeeper

    def admit(self, authorization: str | None) -> Principal:
        """Call once for each request: it counts against the rate limits."""
        return self.gatekeeper.admit(authorization)

    def call(self, case: UseCase[Request, Result], caller: Principal, request: Request) -> Result:
        self.gatekeeper.authorise(caller, case.action)
        return case.handler(Context(caller, self.config, self.database, self.archiver), request)

    def check_ready(self) -> None:
        """Raises `Unavailable` unless the database answers."""
        with self.database.snapshot(self.config.identity.tenant):
            pass
