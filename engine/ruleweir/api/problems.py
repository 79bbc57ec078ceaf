"""Errors as problem details."""

from http import HTTPStatus

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ruleweir import log
from ruleweir.errors import PROBLEMS, InvalidRule, RuleweirError, describe
from ruleweir.language.secrets import mask
from ruleweir.replies import FaultView, Problem

MEDIA_TYPE = "application/problem+json"


def problem(
    status: int, detail: str, kind: str = "", faults: list[FaultView] | None = None
) -> Response:
    body = Problem(
        f"urn:ruleweir:{kind}" if kind else "about:blank",
        HTTPStatus(status).phrase,
        status,
        mask(detail),
        faults or [],
    )
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else {}
    return Response(msgspec.json.encode(body), status, headers, MEDIA_TYPE)


def fault_views(invalid: InvalidRule) -> list[FaultView]:
    return [FaultView(mask(fault.place), mask(fault.text)) for fault in invalid.faults]


def explain_errors(app: FastAPI) -> None:
    for kind in (RuleweirError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = problem(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        faults = [FaultView(str(one["loc"][1]), one["msg"]) for one in error.errors()]
        detail = "; ".join(f"{fault.place}: {fault.text}" for fault in faults)
        return problem(HTTPStatus.UNPROCESSABLE_ENTITY, detail, faults=faults)
    for name, (kind, status) in PROBLEMS.items():
        if isinstance(error, kind):
            faults = fault_views(error) if isinstance(error, InvalidRule) else []
            return problem(status, str(error), name, faults)
    log.error("api.crashed", path=request.url.path, reason=describe(error))
    return problem(HTTPStatus.INTERNAL_SERVER_ERROR, "this is a bug. The engine's log has more.")
