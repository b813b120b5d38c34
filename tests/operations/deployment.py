"""Services started one by one with `backstay start`, so that each can be given other settings."""

import json
import subprocess

from backstay.local.child import free_port, spawn, stop
from backstay.local.services import ESSENTIAL, Service, environment_for
from tests.operations.tools import new_secret
from tests.support.api import Api
from tests.support.mesh import BACKSTAY, PROJECT, clean_environment
from tests.support.waiting import eventually

STORES = (Service.SESSION_STORE, Service.MEMORY_SERVICE)


class Deployment:
    """Two replicas of each service that stores or runs, and one of the others."""

    def __init__(self, directory, **variables):
        self._directory = directory
        self._processes = {}
        self.addresses = {
            service: [
                f"127.0.0.1:{free_port()}"
                for _ in range(2 if service in (*STORES, Service.AGENT_SERVER) else 1)
            ]
            for service in ESSENTIAL
        }
        self.variables = {
            "BACKSTAY_ADMIN_TOKEN": new_secret(),
            "BACKSTAY_SERVICE_TOKEN": new_secret(),
            "BACKSTAY_PROJECT": PROJECT,
            **{
                service.address_variable: "ipv4:" + ",".join(addresses)
                for service, addresses in self.addresses.items()
                if service is not Service.GATEWAY
            },
            **variables,
        }

    def __enter__(self):
        (gateway,) = self.addresses[Service.GATEWAY]
        self.admin = Api(f"http://{gateway}", self.variables["BACKSTAY_ADMIN_TOKEN"], "admin")
        try:
            for service, addresses in self.addresses.items():
                for address in addresses:
                    self._start(service, address)
            for address in self._processes:
                self._await_serving(address)
            eventually(lambda: self.admin.get("/health/ready").is_success)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.admin.close()
        for process in self._processes.values():
            process.kill()
            process.wait()

    def roll(self, services):
        """Restart with today's variables, never both replicas of a service at once."""
        for replica in (0, 1):
            addresses = {service: self.addresses[service][replica] for service in services}
            for service, address in addresses.items():
                stop(self._processes[address])
                self._start(service, address)
            for address in addresses.values():
                self._await_serving(address)

    def messages(self, address, level=None):
        """What a replica has logged since it last started."""
        lines = (self._directory / address).read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [each["message"] for each in records if level in (None, each["level"])]

    def _start(self, service, address):
        everything = clean_environment(**self.variables, BACKSTAY_LISTEN=address)
        with (self._directory / address).open("wb") as log:
            self._processes[address] = spawn(
                [*BACKSTAY, "start", service],
                env=environment_for(service, everything, ()),
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def _await_serving(self, address):
        def serves():
            assert self._processes[address].poll() is None, (self._directory / address).read_text()
            return "serving" in self.messages(address)

        eventually(serves, seconds=90)
