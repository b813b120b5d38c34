"""The seccomp filter, for what namespaces do not confine."""

import errno
import platform
import socket
import struct

# Each call's number on x86_64 and on aarch64.
_SOCKET = (41, 198)
_ABSENT = {
    # They hold memory that no process is seen to have.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "msgget": (68, 186),
    "semget": (64, 190),
    "shmget": (29, 194),
    # The account's keys are shared with the host.
    "add_key": (248, 217),
    "keyctl": (250, 219),
    "request_key": (249, 218),
    # It makes sockets where this filter does not see it.
    "io_uring_setup": (425, 425),
    # Much of the kernel, which ordinary programs do without.
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}
# Others, such as a virtual machine's line to its host, ignore the network's namespace.
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, 16)  # The last is AF_NETLINK.

# From <linux/audit.h>, <linux/bpf_common.h> and <linux/seccomp.h>.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32 = 0x40000000


def seccomp_filter() -> bytes:
    column, architecture = MACHINES[platform.machine()]
    absent, allow = _step(_RETURN, _FAIL | errno.ENOSYS), _step(_RETURN, _ALLOW)
    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, architecture, if_so=1), absent]
    steps += [_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _X32, if_not=1), absent]
    for numbers in _ABSENT.values():
        steps += [_step(_IF_EQUAL, numbers[column], if_not=1), absent]
    steps += [_step(_IF_EQUAL, _SOCKET[column], if_so=1), allow, _step(_LOAD, _FIRST_ARGUMENT)]
    for family in _FAMILIES:
        steps += [_step(_IF_EQUAL, family, if_not=1), allow]
    return b"".join([*steps, _step(_RETURN, _FAIL | errno.EAFNOSUPPORT)])


def _step(operation: int, operand: int, *, if_so: int = 0, if_not: int = 0) -> bytes:
    """`if_so` and `if_not` are the numbers of steps to skip."""
    return struct.pack("HBBI", operation, if_so, if_not, operand)
