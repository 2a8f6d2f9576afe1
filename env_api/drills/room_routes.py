"""The routes of an open drill. Its key travels in a header, so that no access log holds it."""

import dataclasses
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Body, Depends, Header, HTTPException, Query

from warroom.env_api.drills.completion import complete
from warroom.env_api.drills.drill import danger, ends_drill
from warroom.env_api.drills.panels import Look
from warroom.env_api.drills.record import MAX_NAME_CHARS, Role
from warroom.env_api.drills.rooms import Room, Rooms, Start
from warroom.env_api.drills.surprises import Order
from warroom.env_api.drills.team import clean_name
from warroom.harness.errors import WrongMoment
from warroom.harness.language.declarations import MAX_TEXT_CHARS

Since = Annotated[int, Query(ge=0)]
FromHeader = Annotated[str, Header()]


@dataclasses.dataclass
class Visitor:
    room: Room
    who: str
    facilitator: bool

    def must_facilitate(self, what: str) -> None:
        if not self.facilitator:
            raise HTTPException(403, f"only the facilitator's link can {what}")

    def must_lead(self, what: str) -> None:
        commander = self.room.drill.team.commander
        if not self.facilitator and self.who != commander:
            advice = f"ask {commander}" if commander else "nobody has that role, so take it under Team"
            raise HTTPException(403, f"only the commander or the facilitator can {what}: {advice}")


def room_routes(rooms: Rooms) -> APIRouter:
    router = APIRouter()

    async def find_visitor(x_drill_key: FromHeader = "", x_drill_name: FromHeader = "") -> Visitor:
        if x_drill_key in rooms.ended:
            raise WrongMoment("the drill is over")
        if (room := rooms.open.get(x_drill_key)) is None:
            raise HTTPException(404, "this link opens no drill: it is mistyped, or the server has restarted")
        facilitator = x_drill_key == room.facilitator_key
        who = clean_name(unquote(x_drill_name)) or ("Facilitator" if facilitator else "Responder")
        room.visit(who, facilitator)
        return Visitor(room, who, facilitator)

    Visiting = Annotated[Visitor, Depends(find_visitor)]

    @router.post("/start")
    async def start(start: Start) -> dict[str, str]:
        room = await rooms.start(start)
        return {"key": room.facilitator_key or room.responder_key}

    @router.get("/room")
    async def view(
        x_drill_key: FromHeader = "", x_drill_name: FromHeader = "", feed: Since = 0, samples: Since = 0
    ) -> dict[str, Any]:
        if x_drill_key in rooms.ended:
            return {"ended": rooms.ended[x_drill_key]}
        visitor = await find_visitor(x_drill_key, x_drill_name)
        return visitor.room.view(visitor.who, visitor.facilitator, feed, samples)

    @router.post("/room/begin", status_code=204)
    async def begin(visitor: Visiting) -> None:
        visitor.must_lead("start the clock")
        visitor.room.drill.begin()

    @router.post("/room/call-off", status_code=204)
    async def call_off(visitor: Visiting) -> None:
        visitor.must_lead("call the drill off")
        if visitor.room.drill.phase != "lobby":
            raise WrongMoment("the drill has begun, so end it under Resolve")
        visitor.room.called_off = True

    @router.post("/room/leave", status_code=204)
    async def leave(visitor: Visiting) -> None:
        if not visitor.facilitator:
            visitor.room.drill.team.leave(visitor.who)

    @router.post("/room/role", status_code=204)
    async def role(
        visitor: Visiting, name: Annotated[str, Body(max_length=MAX_NAME_CHARS)], role: Annotated[Role, Body()]
    ) -> None:
        visitor.room.drill.give_role(name, role, visitor.who, facilitator=visitor.facilitator)

    @router.post("/room/pause", status_code=204)
    async def pause(visitor: Visiting, paused: Annotated[bool, Body(embed=True)]) -> None:
        visitor.must_facilitate("pause the drill")
        visitor.room.drill.pause(paused, visitor.who)

    @router.post("/room/act")
    async def act(
        visitor: Visiting, action: Annotated[str | dict[str, Any], Body()], confirmed: Annotated[bool, Body()] = False
    ) -> dict[str, str | None]:
        drill = visitor.room.drill
        if ends_drill(action, drill.session.application):
            visitor.must_lead("end the drill")
        if not confirmed and (why := danger(action, drill.session.application)):
            return {"confirm": why}
        return {"error": (await drill.act(action, visitor.who)).error}

    @router.post("/room/look")
    async def look(visitor: Visiting, look: Look) -> dict[str, Any]:
        return await visitor.room.drill.look(look, visitor.who, facilitator=visitor.facilitator)

    @router.get("/room/complete")
    async def completions(
        visitor: Visiting, line: Annotated[str, Query(max_length=MAX_TEXT_CHARS)] = ""
    ) -> dict[str, Any]:
        if visitor.room.drill.phase == "lobby":  # It would name the alerts.
            raise WrongMoment("the drill has not begun")
        return dataclasses.asdict(complete(line, visitor.room.drill.episode))

    @router.post("/room/hint")
    async def hint(visitor: Visiting) -> dict[str, str]:
        return {"hint": (await visitor.room.drill.hint(visitor.who)).output}

    @router.post("/room/fault")
    async def add_fault(visitor: Visiting, order: Order) -> dict[str, str]:
        visitor.must_facilitate("add a fault")
        await visitor.room.drill.add_fault(order, visitor.who)
        return {"added": order.name}

    @router.post("/room/fault/cancel", status_code=204)
    async def cancel_fault(visitor: Visiting, id: Annotated[str, Body(embed=True, max_length=50)]) -> None:
        visitor.must_facilitate("cancel a fault")
        visitor.room.drill.surprises.cancel(id)

    return router
