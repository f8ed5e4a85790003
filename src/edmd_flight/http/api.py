"""The HTTP routes."""

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from domain.errors import Unavailable
from edmd_flight.app.use_case import App


def build_api(app: App) -> FastAPI:
    api = FastAPI(title="edmd", docs_url=None, redoc_url=None)

    @api.get("/health/live")
    async def live() -> JSONResponse:
        return JSONResponse({"status": "live"})

    @api.get("/health/ready")
    def ready() -> JSONResponse:
        try:
            app.check_ready()
        except Unavailable as error:
            return JSONResponse({"status": "unavailable", "message": str(error)}, 503)
        return JSONResponse({"status": "ready"})

    return api
