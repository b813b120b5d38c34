"""`backstay demo`."""

import os
import shlex
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from backstay.cli.common import DATA_DIR, own_command, until_signalled
from backstay.cli.console import sign_in_link
from backstay.cli.serving import DataDir
from backstay.local import LocalError
from backstay.local.services import RUNTIMES_VARIABLE
from backstay.shared.secret_names import DATABASE_URL, DIRECT_DATABASE_URL

_QUESTION = "Where is order A-1001?"
_USUAL_PORT = 8080

_NEXT_STEPS = """
Backstay is serving on {url} until you press Ctrl-C. This link signs you in to its console, once:

{link}

`{backstay} console --data-dir {data_dir}` prints another. Or, in another terminal:

  {backstay} chat shop.chat --data-dir {data_dir}

Or over HTTP:

  TOKEN=$({backstay} token --data-dir {data_dir})
  RUN=$(curl -sS {url}/api/agent/runs \\
    -H "Authorization: Bearer $TOKEN" -H "Idempotency-Key: demo-$RANDOM" \\
    -d '{{"operationKey": "shop.chat", "input": {{"message": "Where is order A-1002?"}}}}' \\
    | cut -d '"' -f 4)
  curl -N {url}/api/agent/runs/$RUN/events -H "Authorization: Bearer $TOKEN"

For a project of your own: {backstay} init my-agents"""


def demo(
    model_url: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible server, in place of the local model.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Exit after the one run.")] = False,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="8080, if it is free.")] = None,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Serve the starter project on a small local model, and show one run with a tool call."""
    from backstay.local.mesh import MeshOptions, running_mesh
    from backstay.local.model import CONTEXT_TOKENS, MODEL_NAME, local_model
    from backstay.starter import TEMPLATE

    completed = False
    with until_signalled(), ExitStack() as stack:
        # A demo must not write to a database that the shell happens to name.
        databases = (DATABASE_URL, DIRECT_DATABASE_URL)
        environ = {name: value for name, value in os.environ.items() if name not in databases}
        environ[RUNTIMES_VARIABLE] = "none"
        if model_url:
            environ["MODEL_URL"] = model_url
            with suppress(ValueError):  # Composition says what is wrong with it.
                environ.setdefault("MODEL_HOST", urlsplit(model_url).hostname or "")
        else:
            environ["MODEL_URL"] = stack.enter_context(local_model())
            environ |= {"MODEL_NAME": MODEL_NAME, "MODEL_CONTEXT_TOKENS": str(CONTEXT_TOKENS)}
            environ.pop("MODEL_API_KEY", None)

        print("Starting PostgreSQL and the five services.", file=sys.stderr)
        options = MeshOptions(TEMPLATE, data_dir, port=_choose(port), log=data_dir / "mesh.log")
        mesh = stack.enter_context(running_mesh(options, environ))
        completed = _show_run(data_dir)
        if not once:
            where = shlex.quote(str(data_dir.resolve()))
            link = sign_in_link(data_dir, mesh.url)
            steps = _NEXT_STEPS.format(
                backstay=own_command(), data_dir=where, url=mesh.url, link=link
            )
            print(steps, flush=True)
            mesh.supervise()
    if once and not completed:
        raise typer.Exit(1)


def _choose(port: int | None) -> int:
    from backstay.local.mesh import LOOPBACK, require_free

    if port is not None:
        return port
    try:
        require_free(LOOPBACK, _USUAL_PORT)
    except LocalError:
        return 0
    return _USUAL_PORT


def _show_run(data_dir: Path) -> bool:
    from backstay.cli.transcript import Transcript
    from backstay.client import Client

    print(f"\nyou:   {_QUESTION}", flush=True)
    with Client.local(data_dir) as client:
        run, transcript = client.start("shop.chat", {"message": _QUESTION}), Transcript()
        for event in run.events():
            transcript.show(event)
        return run.status() == "completed"
