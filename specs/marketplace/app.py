"""The marketplace as a web service: uvicorn app:app

It needs the plan, from `dylog plan marketplace.dylog -o plan.json`, and peers.toml. It leaves out who may call it.
"""

import logging
from typing import Annotated

from fastapi import FastAPI, Header, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

import planner

log = logging.getLogger("marketplace")


class Order(BaseModel):
    amount: int
    buyer: dict[str, str]


class Refund(BaseModel):
    amount: int


@planner.idempotent
def escalate(*, key: str) -> None:
    log.warning("someone must look at %s", key)


runtime = planner.Runtime("plan.json", peers="peers.toml", actions={"escalate": escalate})
app = FastAPI(lifespan=runtime.lifespan)
app.mount("/webhooks", runtime)


@app.put("/orders/{order}")
async def place(order: str, placed: Order) -> dict[str, object]:
    return summary(await runtime.start(order, placed.model_dump()))


@app.get("/orders/{order}")
async def look_up(order: str) -> dict[str, object]:
    return summary(await runtime.status(order))


@app.post("/orders/{order}/refunds", status_code=202)
async def refund(order: str, wanted: Refund, idempotency_key: Annotated[str, Header()]) -> None:
    await runtime.deliver(order, "customer", "refund_wanted", wanted.amount, id=idempotency_key)


@app.exception_handler(planner.DylogError)
async def refuse(request: Request, error: planner.DylogError) -> JSONResponse:
    return JSONResponse({"error": error.diagnostics[0].message}, 422)


def summary(result: planner.Result) -> dict[str, object]:
    return {"status": result.status, "trace": result.trace}
