"""The fair seat: ``/players`` for the evaluator, and ``/play`` for whoever holds a player's token."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from warroom.env_api import as_text, mcp
from warroom.env_api.hosting.players import Player, Players, View
from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.server import routes
from warroom.faults.application import Application
from warroom.harness.records.observation import Grade
from warroom.harness.records.options import Options


class NewPlayer(BaseModel):
    id: str
    token: str


class Page(View):
    rules: str
    """These are the instructions, with the console's commands."""


def _holder(players: Players, request: Request) -> Player:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (player := players.with_token(token.strip())):
        return player
    raise HTTPException(401, "this route needs a player's token: send Authorization: Bearer TOKEN")


class _McpEndpoint:
    """MCP over HTTP. It keeps no sessions of its own, since each request's token names the episode."""

    def __init__(self, application: Application, players: Players) -> None:
        self._players = players
        self._server = mcp.make_server(application, self._page, self._step)
        self.manager = StreamableHTTPSessionManager(self._server, json_response=True, stateless=True)

    def _caller(self) -> Player:
        request = self._server.request_context.request
        assert request
        return _holder(self._players, request)

    async def _page(self) -> str:
        return self._caller().view().text

    async def _step(self, action: dict[str, Any]) -> tuple[str, bool]:
        view = await self._caller().step(action)
        return view.text, bool(view.observation.error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        _holder(self._players, Request(scope))
        await self.manager.handle_request(scope, receive, send)


def _add_evaluators_routes(app: FastAPI, players: Players) -> None:
    async def named(player_id: str) -> Player:
        if player := players.with_id(player_id):
            return player
        raise HTTPException(404, "there is no such player")

    @app.post("/players", openapi_extra=routes.takes(Options.model_json_schema(), {"task_id": "easy"}))
    async def add_player(request: Request, x_player_token: Annotated[str | None, Header()] = None) -> NewPlayer:
        """Starts an episode. Give the token to the agent, and keep the id. X-Player-Token chooses the token."""
        player, token = await players.add(await routes.json_object(request), x_player_token)
        return NewPlayer(id=player.id, token=token)

    @app.get("/players/{player_id}/grade")
    async def player_grade(player: Annotated[Player, Depends(named)], finish: bool = False) -> Grade:
        """With `finish`, an unfinished episode is ended and graded as it stands."""
        return player.history.grade or await routes.grade_of(player.session, finish)

    @app.get("/players/{player_id}/history", response_model=None)
    async def player_history(player: Annotated[Player, Depends(named)]) -> Response:
        return routes.saved_form(player.history)

    @app.delete("/players/{player_id}", status_code=204)
    async def remove_player(player: Annotated[Player, Depends(named)]) -> None:
        """Forgets the player, and gives back any stack that it holds."""
        await players.remove(player)


def _add_players_routes(app: FastAPI, application: Application, players: Players) -> None:
    @app.get("/play")
    async def page(request: Request) -> Page:
        """The rules, and the last observation again. It costs no step."""
        return Page(**dict(_holder(players, request).view()), rules=as_text.console_rules(application))

    @app.post("/play/step", openapi_extra=routes.takes(routes.step_schema(application), {"action": "help"}))
    async def play_step(request: Request) -> View:
        """Takes an action, as /step does."""
        return await _holder(players, request).step(await routes.action_in(request))


@contextlib.asynccontextmanager
async def mount(app: FastAPI, sessions: Sessions) -> AsyncIterator[None]:
    players = Players(sessions)
    _add_evaluators_routes(app, players)
    _add_players_routes(app, sessions.application, players)
    endpoint = _McpEndpoint(sessions.application, players)
    app.router.add_route("/play/mcp", endpoint, methods=["POST"])  # type: ignore[arg-type]
    async with endpoint.manager.run():
        yield
