"""The OpenAPI description of the chat server, made from the limits that the routes enforce."""

from typing import Any

from ..replies import LONGEST_NAME, LONGEST_PART, MOST_FACTS, MOST_NAMES
from . import LONGEST_TEXT
from .completion_requests import IGNORED, INSTRUCTING, LONGEST_STOP, MOST_STOPS, NEUTRAL, NUMBERS
from .completions import EXTRA

Schema = dict[str, Any]

_TEXT, _WHOLE, _FLAG, _NULL = ({"type": kind} for kind in ("string", "integer", "boolean", "null"))
_REFUSALS = {
    "400": "The request is malformed, or asks for something that is not supported.",
    "401": "The token is missing or wrong.",
    "403": "The request comes from a site, or names a host, that is not allowed.",
    "404": "There is no such model.",
    "413": "A text, or the whole request, is too long.",
    "429": "The client has made too many requests this minute.",
    "500": "The model failed on this message.",
    "503": "The server is too busy or is stopping, or its graph is out of reach.",
}


def _object(required: Schema, optional: Schema | None = None, **more: Any) -> Schema:
    fields = required | (optional or {})
    return {"type": "object", "properties": fields, "required": list(required), **more}


def _list(item: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": item, **more}


def _either(*kinds: Schema, **more: Any) -> Schema:
    return {"anyOf": list(kinds), **more}


def _text(longest: int) -> Schema:
    return _TEXT | {"maxLength": longest}


def _said(schema: Schema, description: str) -> Schema:
    return schema | {"description": description}


def _wishes() -> Schema:
    """What a request may bring on any route."""
    names = _either(_TEXT, _list(_text(LONGEST_NAME), maxItems=MOST_NAMES), _NULL)
    part = _either(_TEXT | {"minLength": 1, "maxLength": LONGEST_PART}, {"type": "number"})
    facts = _either(_list(_list(part, minItems=3, maxItems=3), maxItems=MOST_FACTS), _NULL)
    return {
        "favour": _said(names, "For concept_lm: names to work into the reply."),
        "avoid": _said(names, "For concept_lm: names to keep out of the reply."),
        "facts": _said(facts, "Triples that join the graph for this request alone."),
    }


_TRIPLES = _list(_list(_TEXT, minItems=3, maxItems=3))


def _explanation(**required: Schema) -> Schema:
    spans = _list(_object({"start": _WHOLE, "end": _WHOLE, "concept": _TEXT}))
    wishes = _list(_object({"name": _TEXT, "met": _FLAG}))
    unread = _object({"spans": _list(_list(_WHOLE)), "turns": _WHOLE}, {"system": _WHOLE})
    weighed = {
        "lift": _said({"type": "number"}, "How many times as likely the path made the concept."),
        "cause": _said(_FLAG, "Whether that is clear. If false, the path explains nothing."),
    }
    concepts = _list(_object({"concept": _TEXT, "source": _TEXT, "path": _TRIPLES}, weighed))
    optional = {
        "linked": _said(spans, "The parts of the message that the model took for concepts."),
        "said": _said(spans, "The parts of the reply that are concepts."),
        "unread": _said(unread, "The parts of the message, and the number of others, not read."),
        "steering": _object({"favour": wishes, "avoid": wishes}),
        "answers": _list(_TEXT),
        "evidence": _TRIPLES,
        "confidence": {"type": "number"},
        "suggestions": _list(_object({"text": _TEXT, "score": {"type": "number"}, "source": {}})),
    }
    return _object({**required, "concepts": concepts}, optional)


def _completion_request(model: str) -> Schema:
    content = _either(_TEXT, _list(_object({"type": {"const": "text"}, "text": _TEXT})))
    said = {"role": {"enum": ["user", "assistant", *INSTRUCTING]}, "content": content}
    message = _object(said, {"name": {}}, additionalProperties={"enum": [None, []]})
    stop = _text(LONGEST_STOP)
    optional = {
        "model": _TEXT,
        "stream": _FLAG,
        "stream_options": _object({}, {"include_usage": _either(_FLAG, _NULL)}),
        "stop": _either(stop, _list(stop, maxItems=MOST_STOPS)),
        **{name: {"enum": values} for name, values in NEUTRAL.items()},
        **{
            name: {"type": "integer" if kind is int else "number", "minimum": a, "maximum": b}
            for name, (kind, a, b) in NUMBERS.items()
        },
    }
    optional = {name: _either(schema, _NULL) for name, schema in optional.items()}
    optional |= _wishes() | {name: _said({}, "It is ignored.") for name in IGNORED}
    messages = _said(_list(message, minItems=1), "The last one must be the user's.")
    example = {"model": model, "messages": [{"role": "user", "content": "Hello!"}]}
    return _object({"messages": messages}, optional, additionalProperties=_NULL, examples=[example])


def _completion() -> Schema:
    choice = {
        "index": _WHOLE,
        "message": _object({"role": {"const": "assistant"}, "content": _TEXT}),
        "finish_reason": {"enum": ["stop", "length"]},
        EXTRA: _explanation(),
    }
    usage = _object({f"{kind}_tokens": _WHOLE for kind in ("prompt", "completion", "total")})
    head = {"id": _TEXT, "object": {"const": "chat.completion"}, "created": _WHOLE, "model": _TEXT}
    return _object(head | {"choices": _list(_object(choice)), "usage": usage})


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _route(summary: str, gives: Schema, takes: Schema | None = None, error: Schema = _TEXT) -> Any:
    refusal = _json(_object({"error": error}))
    responses = {status: _said(refusal, cause) for status, cause in _REFUSALS.items()}
    route = {"summary": summary, "responses": {"200": _said(_json(gives), summary), **responses}}
    body = {"requestBody": {"required": True, **_json(takes)}} if takes else {}
    return {"post" if takes else "get": route | body}


def describe_routes(model: str) -> Schema:
    maybe = _either(_TEXT, _NULL)
    error = _object({"message": _TEXT, "type": _TEXT, "param": maybe, "code": maybe})
    one = _object({"id": _TEXT, "object": {"const": "model"}, "created": _WHOLE, "owned_by": _TEXT})
    models = _object({"object": {"const": "list"}, "data": _list(one)})
    text, wishes = _text(LONGEST_TEXT), _wishes()
    history = _said(_list(text), "The earlier turns of both sides.")
    chat = _object({"text": text | {"pattern": r"\S"}}, {"history": history, **wishes})
    health = {"status": {"const": "ok"}, "waiting": _WHOLE, "graph_is_stale": _FLAG}
    paths = {
        "/v1/chat/completions": _route(
            "A reply in OpenAI's format.", _completion(), _completion_request(model), error
        ),
        "/v1/models": _route("The one model of this server.", models, error=error),
        "/chat": _route("A reply.", _explanation(text=_TEXT), chat),
        "/facts": _route(
            "The facts of a node of the evidence.",
            _object({"facts": _TRIPLES, "total": _WHOLE}),
            _object({"name": text}, {"facts": wishes["facts"]}),
        ),
        "/examples": _route("Messages to try.", _object({"examples": _list(_TEXT)})),
        "/health": _route("Whether the server is up.", _object(health)),
    }
    paths["/health"]["get"]["security"] = []
    events = _said({}, "With `stream`: a `data:` line for each chunk, and then `data: [DONE]`.")
    answer = paths["/v1/chat/completions"]["post"]["responses"]["200"]
    answer["content"]["text/event-stream"] = {"schema": events}
    return {
        "openapi": "3.1.0",
        "info": {"title": "The chat server of parlai-concepts", "version": "1"},
        "servers": [{"url": "."}],
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
