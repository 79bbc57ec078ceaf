"""Declaring an operation once: its route, the token that it needs, its body and its schemas."""

import inspect
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Annotated, Any, Literal, TypeVar, get_type_hints
from urllib.parse import unquote

import msgspec
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.utils import get_openapi
from pydantic import AfterValidator

from ruleweir.api.idempotency import IdempotencyKeys
from ruleweir.api.problems import MEDIA_TYPE
from ruleweir.errors import Denied, Fault, InvalidRule, TooWeak
from ruleweir.replies import Problem, Role
from ruleweir.rules.files import LARGEST_FILE
from ruleweir.service import Service
from ruleweir.service.base import LARGEST_PAGE
from ruleweir.service.tokens import Grant, digest

PREFIX = "/api/v1"
LARGEST_ID = 2**62

Name = Annotated[str, AfterValidator(unquote)]
"""A part of the path. It is decoded only here, so that a name may hold a slash."""
Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE)]
Wait = Annotated[float, Query(ge=0, le=30, description="Seconds to wait for the engine.")]
Handler = TypeVar("Handler", bound=Callable[..., Any])
# Replies to these are stored for a repeat to get, so the list leaves out those that hold tokens.
_COMMANDS = ("/rules", "/runs", "/retries", "/notices", "/nodes")
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "For an hour, a repeat with this key gets the first reply, and changes nothing.",
    "schema": {"type": "string"},
}
_REFERENCE = "#/components/schemas/{name}"


def authorize(service: Service, request: Request, role: Role | None) -> Grant:
    """Check the request's bearer token. No other site can make a browser send that header."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Denied(
            "this needs the header `Authorization: Bearer TOKEN`. The admin token is in the file "
            "`token` of the state directory."
        )
    grant = service.grant_of(digest(token.strip()))
    if role and grant.role not in (role, "admin"):
        raise TooWeak(f'this needs a token with the role "{role}", and yours has "{grant.role}".')
    return grant


class Router:
    """A decorator that adds an operation to the API, and to its OpenAPI document."""

    def __init__(self, app: FastAPI, service: Service) -> None:
        self._app = app
        self._service = service
        self._keys = IdempotencyKeys(service)
        self._shapes: list[tuple[str, str, Role | None, Any, Any]] = []

    def __call__(
        self,
        method: Literal["GET", "POST", "PUT", "DELETE"],
        path: str,
        role: Role | None,
        *,
        takes: Any = None,
    ) -> Callable[[Handler], Handler]:
        """Declare an operation for tokens with this role. With no role, any token will do.

        A parameter `body` gets the request's body: decoded, or as `bytes` that `takes` describes.
        It is read only once the token has passed. A parameter `grant` gets what the token allows.
        """

        def register(handler: Handler) -> Handler:
            hints, signature = get_type_hints(handler), inspect.signature(handler)
            given = signature.parameters.keys() & {"body", "grant", "request"}
            is_command = method != "GET" and path.startswith(_COMMANDS)

            def guard(request: Request) -> None:
                request.state.grant = authorize(self._service, request, role)

            async def endpoint(request: Request, **arguments: Any) -> Response:
                known = {"grant": request.state.grant, "request": request}
                arguments |= {name: value for name, value in known.items() if name in given}
                body = await _read(request) if "body" in given else b""
                if "body" in given:
                    arguments["body"] = _decoded(body, hints["body"])

                async def carry_out() -> Response:
                    return _encoded(await _call(handler, arguments))

                if is_command and (key := request.headers.get("idempotency-key")):
                    target = f"{method} {request.scope['path']}?{request.query_params}\n"
                    return await self._keys.once(key, target.encode() + body, carry_out)
                return await carry_out()

            request = inspect.Parameter(
                "request", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Request
            )
            own = (one for name, one in signature.parameters.items() if name not in given)
            vars(endpoint)["__signature__"] = inspect.Signature([request, *own])
            self._app.add_api_route(
                PREFIX + path,
                endpoint,
                methods=[method],
                name=handler.__name__,
                operation_id=handler.__name__,
                description=inspect.getdoc(handler),
                dependencies=[Depends(guard)],
                openapi_extra={"parameters": [_KEY]} if is_command else None,
            )
            shapes = (takes or hints.get("body"), hints["return"])
            self._shapes.append((PREFIX + path, method.lower(), role, *shapes))
            return handler

        return register

    def openapi(self) -> dict[str, Any]:
        """FastAPI describes the parameters, and msgspec the bodies."""
        app = self._app
        document = get_openapi(title=app.title, version=app.version, routes=app.routes)
        kinds = [kind for shape in self._shapes for kind in shape[3:] if _is_json(kind)]
        found, components = msgspec.json.schema_components(
            [Problem, *kinds], ref_template=_REFERENCE
        )
        schemas = iter(found)
        failure = {"description": "A problem.", "content": {MEDIA_TYPE: {"schema": next(schemas)}}}

        def content(kind: Any) -> dict[str, Any]:
            if _is_json(kind):
                return {"content": {"application/json": {"schema": next(schemas)}}}
            return {"content": {"text/event-stream": {}}}

        for path, method, role, takes, returns in self._shapes:
            operation = document["paths"][path][method]
            operation |= {"security": [{"token": []}], "x-role": role or "any"}
            if takes:
                operation["requestBody"] = {"required": True} | content(takes)
            done = {"description": "Done."}
            answer = {"204": done} if returns is type(None) else {"200": done | content(returns)}
            operation["responses"] = answer | {"default": failure}
        bearer = {"token": {"type": "http", "scheme": "bearer"}}
        return document | {"components": {"schemas": components, "securitySchemes": bearer}}


def _is_json(kind: Any) -> bool:
    return kind not in (None, type(None), Response)


def _call(handler: Callable[..., Any], arguments: dict[str, Any]) -> Awaitable[Any]:
    if inspect.iscoroutinefunction(handler):
        waiting: Awaitable[Any] = handler(**arguments)
        return waiting
    return run_in_threadpool(handler, **arguments)


async def _read(request: Request) -> bytes:
    body, declared = bytearray(), int(request.headers.get("content-length", 0))
    if declared <= LARGEST_FILE:
        async for piece in request.stream():
            body += piece
            if len(body) > LARGEST_FILE:
                break
        else:
            return bytes(body)
    detail = f"the body is over {LARGEST_FILE >> 20} MiB. Send less at a time."
    raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)


def _decoded(body: bytes, kind: Any) -> Any:
    try:
        return body if kind is bytes else msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidRule([Fault("", "body", f"{error}. /openapi.json describes it.")]) from None


def _encoded(answer: object) -> Response:
    if isinstance(answer, Response):
        return answer
    if answer is None:
        return Response(status_code=HTTPStatus.NO_CONTENT)
    return Response(msgspec.json.encode(answer), media_type="application/json")
