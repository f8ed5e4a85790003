"""The state of the two tiers."""

from fastapi import APIRouter

from edmd_flight.app.archive import ArchiveStatus, get_archive_status
from edmd_flight.http.calls import Caller, needs, query_of_only

router = APIRouter()


@router.get("/archive/status", dependencies=[*needs(get_archive_status), query_of_only()])
def archive_status(caller: Caller) -> ArchiveStatus:
    return caller.run(get_archive_status, None)
