"""A cinema that is an A2A agent and knows nothing of dylog: python a2a_cinema.py PORT"""

import sys

import uvicorn
from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, AgentInterface
from starlette.applications import Starlette

SEATS = {"akira": 40, "metropolis": 0}


class Cinema(AgentExecutor):
    """A booking is one task, which pauses to ask how the customer pays."""

    async def execute(self, context, event_queue):
        task = context.current_task
        if task is None:
            await event_queue.enqueue_event(task := new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        film = get_data_parts(task.history[0].parts)[0]["film"]
        if not SEATS.get(film):
            await (updater.complete() if film in SEATS else updater.reject())
        elif context.current_task is None:
            question = [new_text_part("Do you pay by card?"), new_data_part({"cinema": "odeon"})]
            await updater.requires_input(updater.new_agent_message(question))
        else:
            SEATS[film] -= 1
            await updater.add_artifact([new_data_part({"booked": film})])
            await updater.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def application(url):
    interface = AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    card = AgentCard(name="click_ticket", supported_interfaces=[interface])
    handler = DefaultRequestHandler(Cinema(), InMemoryTaskStore(), card)
    return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])


if __name__ == "__main__":
    uvicorn.run(application(f"http://127.0.0.1:{sys.argv[1]}"), port=int(sys.argv[1]), log_level="error")
