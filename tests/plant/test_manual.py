"""The commands of docs/plant.md, as they are written there."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from tests.cli.commands import backstay, output
from tests.plant.proposals import HISTORY, SAMPLE, roll_back, told, write
from tests.support.api import Api
from tests.support.mesh import BACKSTAY, clean_environment
from tests.support.scripted_model import says
from tests.support.work_items import decide

MANUAL = (Path(__file__).parents[2] / "docs" / "plant.md").read_text()
COMMANDS = re.findall(r"^(?:BACKSTAY_TOKEN=\$(\w+) )?backstay (.+)", MANUAL, re.MULTILINE)


def test_a_setpoint_is_proposed_approved_written_and_rolled_back(plant, line, model):
    *making, ask, show, approve, ask_to_undo = COMMANDS
    here, tokens = plant.data_dir.parent, {}
    (here / ".backstay").symlink_to(plant.data_dir)
    for _, command in making:
        printed = output(backstay(*command.split(), cwd=here))
        tokens[command.split()[2].upper()] = re.search(r"bst_\S+", printed)[0]

    def start(step, script):
        who, command = step
        *words, message = shlex.split(command)
        run = subprocess.Popen(
            [*BACKSTAY, *words, f"{message} {script.tag}", "--timeout", "120"],
            env=clean_environment(BACKSTAY_TOKEN=tokens[who]),
            cwd=here,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        return run, re.match(r"waits: for the approval (\S+)", run.stderr.readline())[1]

    def do(step, item_id):
        who, command = step
        words = command.replace("$ID", item_id).split()
        return output(backstay(*words, cwd=here, BACKSTAY_TOKEN=tokens[who]))

    script = model.script(SAMPLE, write("heater", 180, 185), says("Raised."))
    run, item_id = start(ask, script)
    shown = do(show, item_id)
    example = re.search(r"```json\n(.+)", MANUAL)[1]
    assert json.loads(shown[shown.index("{") :]) == json.loads(example)
    assert "°C" in shown
    with Api(plant.url, tokens["OPERATOR"], "operator") as operator:
        assert decide(operator, {"workItemId": item_id}, "approved").status_code == 403
    assert line.writes() == []

    do(approve, item_id)
    assert run.communicate()[0] == "Raised.\n"
    sampled, written = told(script)
    assert {
        name: (each["quality"], each["measured"], each["unit"], each["setpoint"])
        for name, each in json.loads(sampled).items()
    } == {
        "heater": ("good", 180, "°C", 180),
        "drive": ("good", 40, "m/min", 40),
        "gauge": ("good", 50, "µm", None),
    }
    assert written == "The heater's setpoint went from 180.0 to 185.0 °C, and was read back."

    script = model.script(HISTORY, roll_back("heater", 185, 180), says("Undone."))
    run, item_id = start(ask_to_undo, script)
    do(approve, item_id)
    assert run.communicate()[0] == "Undone.\n"
    [entry] = json.loads(told(script)[0])
    assert entry.items() >= {"actor": "operator", "old": 180, "new": 185, "read_back": 185}.items()
    assert line.writes() == ["heater was sent 185.0", "heater was sent 180.0"]
