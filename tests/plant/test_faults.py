"""What docs/plant.md says that the code guarantees."""

import json
import signal
from contextlib import closing

import pytest

from tests.cli.commands import backstay, output
from tests.plant.proposals import SAMPLE, change, roll_back, told, write
from tests.support.api import answer, types
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.support.work_items import decide, inbox

pytestmark = pytest.mark.slow


class Shift:
    """An operator, an engineer, and their latest run."""

    def __init__(self, mesh, line, model):
        self._mesh, self._line, self._model = mesh, line, model
        self._operator = mesh.admin.new_actor("operator")
        self.engineer = mesh.admin.new_actor("engineer")
        self._earlier_writes = len(line.writes())

    def close(self):
        self._operator.close()
        self.engineer.close()

    def ask(self, call):
        self._operator.base_url = self.engineer.base_url = self._mesh.url
        self._script = self._model.script(call, says("Done."))
        self.run = self._operator.start(self._script.tag, "plant.chat")

    def decide(self, event_type, outcome, **fields):
        answer(decide(self.engineer, self.run.wait_for(event_type), outcome, **fields))

    def approve(self):
        self.decide("approval.required", "approved")

    def told(self):
        assert self.run.result()["output"] == {"text": "Done."}
        return told(self._script)[0]

    def approved(self, call):
        self.ask(call)
        self.approve()
        return self.told()

    def sample(self):
        self.ask(SAMPLE)
        return json.loads(self.told())

    def qualities(self):
        return [reading["quality"] for reading in self.sample().values()]

    def writes(self):
        return self._line.writes()[self._earlier_writes :]


@pytest.fixture
def shift(plant, line, model):
    line.type("mend", "set heater 180", "set drive 40")
    with closing(Shift(plant, line, model)) as shift:
        eventually(lambda: shift.qualities() == ["good"] * 3)
        yield shift


def test_a_proposal_outside_the_limits_reaches_no_engineer(shift):
    for call, why in [
        (write("heater", 195, 200.1), "within 160 to 200 °C"),
        (write("drive", 22, 19), "within 20 to 60 m/min"),
        (write("heater", 180, 190.1), "0.1 to 10 °C"),
        (write("heater", 180, 180.01), "0.1 to 10 °C"),
        (write("heater", 180, 185, unit="°F"), "is set in °C"),
        (write("heater", "NaN", 185), "finite"),
        (write("gauge", 50, 51), "'heater' or 'drive'"),
        (roll_back("heater", 205, 210), "within 160 to 200 °C"),
    ]:
        shift.ask(call)
        assert why in shift.told()
        assert "approval.required" not in types(shift.run.events())
    assert shift.writes() == []


def test_a_rejected_proposal_is_not_written(shift):
    shift.ask(write("drive", 40, 42))
    shift.decide("approval.required", "rejected", reason="Not in this batch.")

    assert "Not in this batch." in shift.told()
    assert shift.writes() == []


def test_a_limit_tightened_during_the_wait_binds_the_write(shift, plant, project):
    module = project / "modules" / "plant.py"
    source = module.read_text()
    shift.ask(write("heater", 180, 185))
    shift.run.wait_for("approval.required")
    module.write_text(source.replace("high=200", "high=182"))
    try:
        plant.restart("tool-host")
        shift.approve()
        assert "within 160 to 182 °C" in shift.told()
    finally:
        module.write_text(source)
        plant.restart("tool-host")
    assert shift.writes() == []


def test_a_setpoint_that_moved_during_the_wait_is_not_overwritten(shift, line):
    shift.ask(write("heater", 180, 185))
    shift.run.wait_for("approval.required")
    line.type("set heater 175")
    shift.approve()

    assert "Nothing was written: the heater is set to 175.0, not 180.0." in shift.told()
    assert shift.writes() == []


def test_of_two_writes_approved_together_one_is_sent(shift):
    shift.ask(calls(*(("plant__write_setpoint", change("drive", 40, new)) for new in (41, 42))))
    for item in eventually(lambda: len(waiting := inbox(shift.engineer)) == 2 and waiting):
        answer(decide(shift.engineer, item, "approved"))
    shift.told()

    assert len(shift.writes()) == 1


@pytest.mark.parametrize(("fault", "quality"), [("break", "bad"), ("freeze", "stale")])
def test_a_doubtful_reading_says_so_and_stops_a_write(shift, line, fault, quality):
    line.type(*(f"{fault} {device}" for device in ("heater", "drive", "gauge")))
    eventually(lambda: shift.qualities() == [quality] * 3, seconds=40)

    for reading in shift.sample().values():
        assert reading["age_seconds"] > 5 if fault == "freeze" else reading["measured"] is None
    assert f"reading is {quality}" in shift.approved(write("drive", 40, 42))
    assert shift.writes() == []


def test_a_speed_that_is_no_number_stops_a_write(shift, line):
    line.type("garble drive")

    assert "reading is bad" in shift.approved(write("drive", 40, 42))
    assert shift.writes() == []


def test_a_line_that_is_down_is_unreachable(shift, line):
    line.stop()
    try:
        assert shift.qualities() == ["unreachable"] * 3
        assert "reading is unreachable" in shift.approved(write("heater", 180, 185))
    finally:
        line.start()
        line.wait_until_running()


def test_devices_that_hang_do_not_hang_the_sample(shift, line):
    line.process.send_signal(signal.SIGSTOP)
    try:
        assert shift.qualities()[:2] == ["unreachable"] * 2
    finally:
        line.process.send_signal(signal.SIGCONT)


def test_a_read_back_that_differs_is_reported(shift, line):
    line.type("lock drive")

    reported = shift.approved(write("drive", 40, 42))

    assert "Wrote 42.0 m/min, but the drive reads back 40.0 m/min." in reported
    assert shift.writes() == ["drive was sent 42.0"]


def test_an_unanswered_write_waits_for_a_person_and_is_not_repeated(shift, plant, line, model):
    line.type("mute heater")
    shift.ask(write("heater", 180, 187))
    shift.approve()
    unknown = shift.run.wait_for("tool.outcome-unknown")
    show = ("approvals", "show", unknown["workItemId"], "--data-dir", plant.data_dir)
    shown = output(backstay(*show, BACKSTAY_TOKEN=shift.engineer.token))
    assert "The heater did not confirm 187.0 °C." in shown
    assert unknown["toolCallId"] in shown
    with closing(Shift(plant, line, model)) as other:
        assert other.qualities() == ["unreachable", "good", "good"]
    line.type("mend")
    shift.decide("tool.outcome-unknown", "retry")

    assert "the heater is set to 187.0, not 180.0" in shift.told()
    assert shift.writes() == ["heater was sent 187.0"]


def test_a_write_that_its_tool_host_did_not_survive_can_be_rolled_back(shift, plant, line):
    line.type("mute heater")
    shift.ask(write("heater", 180, 188))
    shift.approve()
    eventually(shift.writes)
    plant.restart("tool-host")
    line.type("mend")
    shift.decide("tool.outcome-unknown", "happened", result="The panel shows 188.")
    assert "The panel shows 188." in shift.told()

    assert "from 188.0 to 180.0" in shift.approved(roll_back("heater", 188, 180))
    assert shift.writes() == ["heater was sent 188.0", "heater was sent 180.0"]


def test_writes_are_rolled_back_in_turn_after_a_restart_and_only_once(shift, plant, line):
    shift.approved(write("drive", 40, 43.26))
    shift.approved(write("drive", 43.3, 46))
    plant.__exit__()
    plant.__enter__()

    assert "no write that this would undo" in shift.approved(roll_back("drive", 46, 44))
    assert "set to 46.0, not 43.3" in shift.approved(roll_back("drive", 43.3, 40))
    assert "from 46.0 to 43.3" in shift.approved(roll_back("drive", 46, 43.3))
    assert "no write that this would undo" in shift.approved(roll_back("drive", 43.3, 46))
    assert "from 43.3 to 40.0" in shift.approved(roll_back("drive", 43.3, 40))
    line.type("set drive 46")
    assert "no write that this would undo" in shift.approved(roll_back("drive", 46, 43.3))
    assert shift.writes() == [f"drive was sent {value}" for value in (43.3, 46.0, 43.3, 40.0)]
