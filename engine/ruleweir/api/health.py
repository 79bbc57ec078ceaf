"""`/healthz`, `/readyz` and `/metrics`."""

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)

from ruleweir.api.metrics import exposition
from ruleweir.app import Engine


def add_health(app: FastAPI, engine: Engine) -> None:
    registry, services = CollectorRegistry(), engine.services
    ProcessCollector(registry=registry)

    @app.get("/healthz")
    async def healthz() -> Response:
        return JSONResponse({"status": "ok"})

    @app.get("/readyz", responses={503: {"description": "Not ready, or draining."}})
    async def readyz() -> Response:
        own, membership = services.worker, engine.supervisor.membership
        statuses = [worker.status for worker in membership.others if worker.node == own.node]
        waiting = sorted(
            {*engine.supervisor.unready(), *(n for one in statuses for n in one.unready)}
        )
        if membership.is_draining:
            return JSONResponse({"status": "draining"}, 503)
        if waiting or sum(one.started for one in statuses) < own.share.of - 1:
            return JSONResponse({"status": "not ready", "not_subscribed": waiting}, 503)
        return JSONResponse({"status": "ready"})

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        text = exposition(engine) + generate_latest(registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)
