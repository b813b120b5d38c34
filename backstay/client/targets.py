"""Where the services are, and the settings of a channel to them."""

import ipaddress
from pathlib import Path

import msgspec

from backstay.errors import BackstayError, Code

MAX_MESSAGE_BYTES = 16 * 1024 * 1024

_CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.max_send_message_length": MAX_MESSAGE_BYTES,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.lb_policy_name": "round_robin",
    # A restarted service is back in a second or two, maybe at a new address. By default gRPC
    # would wait up to two minutes to reconnect, and half a minute to look a name up again.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1_000,
    "grpc.dns_min_time_between_resolutions_ms": 2_000,
    # Pings find a dead connection. Servers drop a client that pings more than every 10 s.
    "grpc.keepalive_time_ms": 15_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,  # No limit: a watcher only listens.
}


def channel_options(target: str) -> list[tuple[str, int | str]]:
    return [*_CHANNEL_OPTIONS.items(), ("grpc.enable_http_proxy", int(not is_loopback(target)))]


def is_loopback(target: str) -> bool:
    """Whether every address of a gRPC target is on this machine."""
    scheme, _, rest = target.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return True
    addresses = rest.rpartition("/")[2] if scheme in ("dns", "ipv4", "ipv6") else target
    return all(map(_is_loopback_address, addresses.split(",")))


def _is_loopback_address(address: str) -> bool:
    host = address[1:].partition("]")[0] if address.startswith("[") else address.partition(":")[0]
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Mesh(msgspec.Struct, rename="camel"):
    """The part of `mesh.json` that a client needs."""

    admin_token: str
    grpc: dict[str, list[str]]

    def target(self, service: str) -> str:
        """One target for all the replicas of a service."""
        if not (replicas := self.grpc.get(service)):
            raise _no_mesh(f"mesh.json lists no {service}")
        return "ipv4:" + ",".join(replicas)

    def optional_target(self, service: str) -> str | None:
        return self.target(service) if service in self.grpc else None


def read_mesh(data_dir: Path) -> Mesh:
    path = data_dir.absolute() / "mesh.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Mesh)
    except OSError as error:
        raise _no_mesh(f"cannot read {path} ({error.strerror})") from None
    except msgspec.DecodeError as error:
        raise _no_mesh(f"{path} is damaged ({error})") from None


def _no_mesh(problem: str) -> BackstayError:
    return BackstayError(
        Code.RUNTIME_UNAVAILABLE,
        f"No local mesh was found: {problem}. Start one with `backstay serve`, and name the same "
        "data directory here.",
    )
