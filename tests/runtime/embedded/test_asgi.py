import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from planner.runtime import limits
from tests.runtime import orders
from tests.runtime.orders import Shop, event


@pytest.mark.parametrize("is_mounted", [True, False])
def test_it_takes_webhooks_inside_an_application_or_as_one(stub, is_mounted):
    app = shop = Shop(stub(orders.psp))
    if is_mounted:
        app = FastAPI(lifespan=shop.lifespan)
        app.mount("/hooks", shop)
    headers, body = event("succeeded")
    assert TestClient(app).post("/hooks/psp", headers=headers, content=body).status_code == 503
    with TestClient(app) as client:
        client.portal.call(shop.order)
        assert client.get("/hooks/psp").status_code == 405
        for status, path, content in [
            (404, "/hooks/seller", body),
            (401, "/hooks/psp", body + b" "),
            (413, "/hooks/psp", b" " * (limits.BODY_BYTES + 1)),
            (200, "/hooks/psp", body),
        ]:
            assert client.post(path, headers=headers, content=content).status_code == status
        client.portal.call(shop.reaches, "ship")
    assert shop.shipped == [12]


@pytest.mark.anyio
async def test_an_endless_body_is_cut_off(stub):
    sent = []

    async def receive():
        return {"type": "http.request", "body": b" " * 100_000, "more_body": True}

    async def send(event):
        sent.append(event)

    async with Shop(stub(orders.psp)) as shop:
        await shop({"type": "http", "method": "POST", "path": "/psp", "headers": []}, receive, send)
    assert sent[0]["status"] == 413
