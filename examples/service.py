"""A web service around one set of models: uvicorn service:app

It also works under gunicorn --preload, where each worker opens the graphs again on its first call.
"""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from dissat import DissatLabeller, DissatScorer, SatisfactionMonitor
from dissat.errors import InputError

# Requests already run side by side, so each takes one thread.
scorer = DissatScorer(threads=1)
labeller = DissatLabeller(threads=1)
monitor = SatisfactionMonitor(threads=1, labeller=labeller)
app = FastAPI()


class Choice(BaseModel):
    conversation: Any
    candidates: list[Any]


class Utterance(BaseModel):
    text: str
    # The turns before it.
    context: Any = None


class Exchange(BaseModel):
    user: str | None = None
    bot: str | None = None
    # What the last call returned, so that any worker can take the next turn.
    state: str | None = None


@app.exception_handler(InputError)
def refuse(request: Request, error: InputError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


@app.exception_handler(RequestValidationError)
def refuse_shape(request: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer quotes the input, and fails if that holds half an emoji."""
    return JSONResponse({"detail": [{"loc": fault["loc"], "msg": fault["msg"]} for fault in error.errors()]}, 422)


@app.post("/rank")
async def rank(choice: Choice) -> list[dict[str, Any]]:
    return [reply.to_dict() for reply in await scorer.rank_async(choice.conversation, choice.candidates)]


@app.post("/label")
async def label(utterance: Utterance) -> dict[str, Any]:
    return (await labeller.label_async(utterance.text, utterance.context)).to_dict()


# Not async: resume() runs the model, and FastAPI gives a plain function a thread.
@app.post("/monitor")
def follow(exchange: Exchange) -> dict[str, Any]:
    state = monitor.resume(exchange.state) if exchange.state else monitor.start()
    return state.update(exchange.user, exchange.bot).to_dict() | {"state": state.to_json()}
