"""Two replicas of every service on one PostgreSQL. Whatever ends is started again at once.

`backstay serve` has one gateway, and no place for a proxy in front of its database.
"""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from backstay.local.child import free_port, spawn, stop
from backstay.local.data_dir import POSTGRES_PASSWORD, load_secrets
from backstay.local.postgres import PrivatePostgres
from backstay.local.services import ESSENTIAL, Service, environment_for
from backstay.shared.secret_names import ADMIN_TOKEN, DATABASE_URL
from backstay.shared.tasks import repeating
from tests.faults.proxy import commit_proxy
from tests.support.mesh import clean_environment

PROJECT = Path(__file__).with_name("project")
POSTGRES = "postgres"
REPLICAS = (0, 1)
# Only something that is stuck takes this long, however busy the machine.
PATIENCE_SECONDS = 120


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def with_children(pid):
    """Each of PostgreSQL's processes has a group of its own, and a crash ends them all."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *map(int, children)]


def kill_all(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class Replica:
    def __init__(self, service, port, launch):
        self.service = service
        self.port = port
        self.process = None
        # It listens, and has not been told to end.
        self.serving = False
        self.frozen = False
        self.unprovoked_exits = 0
        self._launch = launch

    def kill(self):
        self.serving = False
        kill_all(with_children(self.process.pid))

    def terminate(self):
        self.serving = False
        # To PostgreSQL SIGTERM means waiting for every client to leave. Its images send SIGINT.
        self.process.send_signal(signal.SIGINT if self.service == POSTGRES else signal.SIGTERM)

    def freeze(self):
        self.frozen = True
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)
        self.frozen = False

    async def live_once(self, launcher):
        self.process = await asyncio.get_running_loop().run_in_executor(launcher, self._launch)
        while self.process.poll() is None and not self.serving:
            with suppress(OSError):
                _, connection = await asyncio.open_connection("127.0.0.1", self.port)
                connection.close()
                self.serving = True
                break
            await asyncio.sleep(0.05)
        while self.process.poll() is None:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        self.unprovoked_exits += self.serving
        self.serving = False


class Cluster:
    def __init__(self, directory, world_url, triggers):
        self.log = directory / "services.log"
        self._triggers = triggers
        secrets = load_secrets(directory, {})
        self.admin_token = secrets[ADMIN_TOKEN]
        postgres = PrivatePostgres(directory, secrets.pop(POSTGRES_PASSWORD))
        self.database_url = postgres.url
        self._database_port = urlsplit(postgres.url).port
        self._proxy_ports = [free_port() for _ in REPLICAS]
        self.replicas = {POSTGRES: [Replica(POSTGRES, self._database_port, postgres.start)]}
        for service in ESSENTIAL:
            self.replicas[service] = [
                Replica(service, free_port(), partial(self._launch, service, number))
                for number in REPLICAS
            ]
        self._environment = clean_environment(
            BACKSTAY_PROJECT=PROJECT,
            WORLD_URL=world_url,
            **secrets,
            **{service.address_variable: self.target(service) for service in ESSENTIAL},
        )

    @property
    def everything(self):
        return [replica for replicas in self.replicas.values() for replica in replicas]

    def target(self, service):
        return "ipv4:" + ",".join(f"127.0.0.1:{each.port}" for each in self.replicas[service])

    async def whole(self):
        await until(lambda: all(each.serving for each in self.everything))

    @asynccontextmanager
    async def running(self):
        async with AsyncExitStack() as stack:
            # A child dies with the thread that started it, so these last as long as the cluster.
            launcher = stack.enter_context(ThreadPoolExecutor(2))
            for number, port in enumerate(self._proxy_ports):
                proxy = commit_proxy(port, self._database_port, number, self._triggers)
                await stack.enter_async_context(proxy)
            stack.callback(self._stop)
            for replica in self.everything:
                await stack.enter_async_context(repeating(partial(replica.live_once, launcher)))
                await until(lambda: self.replicas[POSTGRES][0].serving)
            await self.whole()
            yield self

    def _stop(self):
        for replica in reversed(self.everything):
            if replica.process:
                stop(
                    replica.process,
                    signal.SIGINT if replica.service == POSTGRES else signal.SIGKILL,
                )

    def _launch(self, service, number):
        url = self.database_url
        if service is Service.SESSION_STORE:
            url = url.replace(f":{self._database_port}/", f":{self._proxy_ports[number]}/")
        own = {
            DATABASE_URL: f"{url}?sslmode=disable",
            "BACKSTAY_LISTEN": f"127.0.0.1:{self.replicas[service][number].port}",
            # By this the model knows which agent server is asking.
            "MODEL_API_KEY": f"replica-{number}",
        }
        environment = environment_for(service, self._environment | own, ["MODEL_API_KEY"])
        with self.log.open("ab") as log:
            return spawn(service.command, env=environment, stderr=log)
