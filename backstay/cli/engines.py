"""`backstay engines`."""

from backstay.cli.remote import AsJson, MeshDir, connected, show


def engines(data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Show the engines that an operation may name, and which are installed."""
    with connected(data_dir) as client:
        show(
            client.list_engines(),
            *("name", "available", "command", "wire_api", "governed", "capabilities", "models"),
            as_json=as_json,
        )
