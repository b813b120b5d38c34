"""Keeps requests to a deployment within its limit. Each agent server takes an equal share."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from backstay.shared.release import Deployment, Operation, Release


class Capacity:
    def __init__(self, count_replicas: Callable[[], int]) -> None:
        self._count_replicas = count_replicas
        self._in_use: Counter[str] = Counter()
        self._waiting: defaultdict[str, deque[asyncio.Future[None]]] = defaultdict(deque)

    def no_room(self, release: Release, operation: Operation, active: Mapping[str, int]) -> str:
        """Why another run would queue too deep, given the active runs of each operation."""
        route = release.routes.get(operation.route, ())  # A workflow may have none.
        deployments = [release.deployments[name] for name in route]
        limits = [
            each.max_concurrent_requests and each.max_concurrent_requests + each.max_queued_runs
            for each in deployments
            if each.endpoint
        ]
        if not limits or None in limits:
            return ""
        competing = sum(
            runs
            for key, runs in active.items()
            if (other := release.operations.get(key))
            and set(route) & set(release.routes.get(other.route, ()))
        )
        if competing < sum(self._share(limit) for limit in limits if limit):
            return ""
        return f"The deployments of the route {operation.route!r} have no room for another run."

    def is_full(self, deployment: Deployment) -> bool:
        limit = deployment.max_concurrent_requests
        return limit is not None and self._in_use[deployment.name] >= self._share(limit)

    def load(self, deployment: Deployment) -> tuple[int, int]:
        """This replica's requests to it: those under way, and those that wait for room."""
        waiting = sum(not turn.cancelled() for turn in self._waiting[deployment.name])
        return self._in_use[deployment.name], waiting

    @asynccontextmanager
    async def one_request(self, deployment: Deployment) -> AsyncIterator[None]:
        """Those who wait go in the order in which they came."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[deployment.name].append(turn)
        self._let_in(deployment)
        try:
            await turn
            yield
        finally:
            if turn.done() and not turn.cancelled():
                self._in_use[deployment.name] -= 1
                self._let_in(deployment)

    def _let_in(self, deployment: Deployment) -> None:
        waiting = self._waiting[deployment.name]
        while waiting and not self.is_full(deployment):
            if not (turn := waiting.popleft()).cancelled():
                turn.set_result(None)
                self._in_use[deployment.name] += 1

    def _share(self, limit: int) -> int:
        return max(1, limit // self._count_replicas())
