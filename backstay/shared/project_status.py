"""What the tool hosts' reports say is wrong, for the status route and for `backstay doctor`."""

from backstay.internal.store.v1.releases_pb2 import ReadToolHostsResponse


def problems_in(found: ReadToolHostsResponse) -> list[str]:
    problems = list(dict.fromkeys(line for host in found.tool_hosts for line in host.problems))
    served = sorted({host.release_digest for host in found.tool_hosts} - {""})
    if not served:
        problems.append("No tool host is serving, so tools and hooks wait. See their logs.")
    elif found.current_digest not in served:
        problems.append(
            "No tool host has the code of the current release. Deploy it, or make theirs current: "
            f"backstay releases activate {served[0]}"
        )
    return problems
