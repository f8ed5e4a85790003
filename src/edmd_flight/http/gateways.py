"""The routes of the SMGW registry."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from domain.errors import InvalidInput
from domain.gateways import GatewayStatus
from edmd_flight.app.gateways import registry, sweeps
from edmd_flight.app.gateways.models import GatewayIssue, GatewaySession
from edmd_flight.app.models import LocationId, Model
from edmd_flight.app.pages import MAX_PAGE_SIZE
from edmd_flight.http.bodies import Json
from edmd_flight.http.calls import Caller, needs

router = APIRouter(prefix="/smgw", tags=["gateways"])


class GatewayBody(GatewaySession):
    malo_id: LocationId | None = None  # type: ignore[assignment]


class AcceptedWithIssues(Model):
    status: Literal["accepted_with_compliance_issues"] = "accepted_with_compliance_issues"
    issues: list[GatewayIssue]


@router.get("")
def list_gateways(
    caller: Caller,
    status: GatewayStatus | None = None,
    page_size: Annotated[int, Query(ge=1)] = MAX_PAGE_SIZE,
    page_token: str = "",
) -> registry.GatewayPage:
    """The fleet, with the numbers of issues that were open in the last 24 hours."""
    request = registry.ListGateways(status=status, page_size=page_size, page_token=page_token)
    return caller.run(registry.list_gateways, request)


@router.get("/compliance")
def get_gateway_compliance(caller: Caller) -> sweeps.FleetCompliance:
    """Checks every gateway, and neither logs nor announces anything."""
    return caller.run(sweeps.get_gateway_compliance, sweeps.GetGatewayCompliance())


@router.post("/compliance/scan")
def sweep_gateways(caller: Caller) -> sweeps.FleetCompliance:
    """Checks every gateway, and logs and announces what has changed."""
    return caller.run(sweeps.sweep_gateways, sweeps.SweepGateways())


@router.get("/{malo_id}")
def get_gateway(caller: Caller, malo_id: LocationId) -> registry.GatewayDetails:
    """The location's gateway, with its recent issues."""
    return caller.run(registry.get_gateway, registry.GetGateway(malo_id=malo_id))


@router.put(
    "/{malo_id}",
    dependencies=needs(registry.set_gateway),
    response_model=AcceptedWithIssues,
    responses={204: {"description": "The gateway is stored, and has no issue"}},
)
def set_gateway(
    caller: Caller, malo_id: LocationId, body: Json[GatewayBody]
) -> AcceptedWithIssues | Response:
    """Replaces what is known of the location's gateway, and checks it at once."""
    if body.malo_id not in (None, malo_id):
        raise InvalidInput(f"malo_id: the body names {body.malo_id}, but the path {malo_id}")
    session = GatewaySession(**vars(body) | {"malo_id": malo_id})
    issues = caller.run(registry.set_gateway, registry.SetGateway(session=session)).issues
    return AcceptedWithIssues(issues=issues) if issues else Response(status_code=204)
