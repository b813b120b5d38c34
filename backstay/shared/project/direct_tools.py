"""The `direct_tools` of `backstay.yaml`: tools that callers may call with no model in between.

Each becomes an operation of the same key and terms, whose workflow is that one call.
"""

from collections.abc import Iterator

from backstay.shared.project import fields
from backstay.shared.project.config import Config
from backstay.shared.project.problems import Place
from backstay.shared.project.tools import Toolbox
from backstay.shared.release import SYSTEM_MODULE, Operation
from backstay.shared.workflows.graph import Final, Graph, ToolCall

_STRING = {"type": "string"}
_OUTPUT = {
    "type": "object",
    "properties": {
        "result": {"description": "What the tool returned."},
        "error": {"type": "object", "properties": {"code": _STRING, "message": _STRING}},
    },
}


def read_direct_tools(
    config: Config, toolbox: Toolbox, taken: dict[str, Place], *, complete: bool
) -> Iterator[tuple[str, Operation]]:
    given, place = config.direct_tools
    keys = fields.list_of(toolbox.reference("", complete=complete))(given, place)
    for index, key in enumerate(keys or ()):
        here, tool = place.at(index), toolbox.tools.get(key)
        if key.startswith(f"{SYSTEM_MODULE}."):
            here.report(f"`{key}` is built in, and works only within an operation. Remove it.")
        elif tool and here.claim("operation", key, taken):
            call = ToolCall(tool=key, arguments="input", next="done")
            yield (
                key,
                Operation(
                    key=key,
                    permission=tool.permission,
                    feature=tool.feature,
                    entitlement=tool.entitlement,
                    scopes=tool.scopes,
                    description=tool.description,
                    instructions="",
                    route="",
                    engine="workflow",
                    workflow=Graph(
                        start="call", nodes={"call": call, "done": Final(output="nodes.call")}
                    ),
                    is_direct_tool=True,
                    tools=(key,),
                    input=tool.parameters,
                    output=_OUTPUT,
                    output_may_leave=False,
                ),
            )
