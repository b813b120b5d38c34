"""A film line on loopback: a heater on Modbus TCP, a drive on OPC UA and a gauge on MQTT.

Type at its panel:
  set heater|drive VALUE      change a setpoint, as a person at the machine would
  break heater|drive|gauge    its sensor fails
  garble drive                its speed is NaN, with a good status
  freeze heater|drive|gauge   it stops measuring
  lock heater|drive           it acknowledges writes, and ignores them
  mute heater                 it takes the next write, and then stops answering
  mend                        end every fault
"""

import asyncio
import json
import logging
import math
import os
import select
import shutil
import signal
import sys
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC

import aiomqtt
from asyncua import ua
from asyncua.server.server import Server
from asyncua.ua.status_codes import StatusCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

HOST = "127.0.0.1"
HEATER_PORT = int(os.environ.get("HEATER_PORT", "15020"))
DRIVE_PORT = int(os.environ.get("DRIVE_PORT", "14840"))
GAUGE_PORT = int(os.environ.get("GAUGE_PORT", "11883"))
SCAN_SECONDS = 0.2


@dataclass
class Device:
    name: str
    setpoint: float
    measured: float
    measured_at: float = field(default_factory=time.time)
    faults: set[str] = field(default_factory=set)

    def scan(self) -> None:
        if "freeze" not in self.faults:
            self.measured += (self.setpoint - self.measured) * 0.1
            self.measured_at = time.time()

    def take(self, setpoint: float) -> None:
        print(f"The {self.name} was sent {setpoint}.", flush=True)
        if "lock" not in self.faults:
            self.setpoint = setpoint
        if "mute" in self.faults:
            self.faults.add("silent")


heater, drive, gauge = Device("heater", 180, 180), Device("drive", 40, 40), Device("gauge", 50, 50)
DEVICES = {device.name: device for device in (heater, drive, gauge)}


async def serve_heater(stack: AsyncExitStack) -> None:
    async def on_request(
        _function: int,
        _start: int,
        _address: int,
        _count: int,
        registers: list[int],
        written: list[int] | list[bool] | None,
    ) -> None:
        if written:
            heater.take(written[0] / 10)
        while "silent" in heater.faults:  # noqa: ASYNC110
            await asyncio.sleep(SCAN_SECONDS)
        registers[:2] = round(heater.setpoint * 10), round(heater.measured * 10)
        registers[2:5] = int("break" in heater.faults), *divmod(int(heater.measured_at), 1 << 16)

    setpoint = SimData(0, datatype=DataType.REGISTERS)
    readings = SimData(1, count=4, datatype=DataType.REGISTERS, readonly=True)
    plc = SimDevice(1, [setpoint, readings], action=on_request)
    server = ModbusTcpServer(plc, address=(HOST, HEATER_PORT))
    await server.serve_forever(background=True)
    stack.push_async_callback(server.shutdown)


async def serve_drive(stack: AsyncExitStack) -> None:
    def read_speed(*_: object) -> ua.DataValue:
        status = StatusCodes.BadSensorFailure if "break" in drive.faults else StatusCodes.Good
        return ua.DataValue(
            ua.Variant(math.nan if "garble" in drive.faults else drive.measured),
            ua.StatusCode(ua.UInt32(status)),
            ua.DateTime.fromtimestamp(drive.measured_at, UTC),
        )

    def read_setpoint(*_: object) -> ua.DataValue:
        return ua.DataValue(ua.Variant(float(drive.setpoint)))

    def write_setpoint(_node: object, _attribute: object, written: ua.DataValue) -> None:
        if written.Value:
            drive.take(written.Value.Value)

    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://{HOST}:{DRIVE_PORT}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    await server.register_namespace("urn:film-line")
    speed = await server.nodes.objects.add_variable("ns=2;s=Speed", "2:Speed", 0.0)
    setpoint = await server.nodes.objects.add_variable("ns=2;s=Setpoint", "2:Setpoint", 0.0)
    await setpoint.set_writable()
    server.set_attribute_value_callback(speed.nodeid, read_speed)
    server.set_attribute_value_callback(setpoint.nodeid, read_setpoint)
    server.set_attribute_value_setter(setpoint.nodeid, write_setpoint)
    await stack.enter_async_context(server)


async def start_broker(stack: AsyncExitStack) -> aiomqtt.Client:
    program = shutil.which("mosquitto") or sys.exit("The gauge needs `mosquitto` on the PATH.")
    # Without a configuration file, it listens only on loopback.
    broker = await asyncio.create_subprocess_exec(
        program, "-p", str(GAUGE_PORT), env={}, stderr=asyncio.subprocess.PIPE, process_group=0
    )
    assert broker.stderr
    async for line in broker.stderr:
        if line.rstrip().endswith(b"running"):
            break
    else:
        sys.exit(f"Mosquitto did not start. Is port {GAUGE_PORT} taken?")
    draining = asyncio.create_task(broker.communicate())
    stack.push_async_callback(asyncio.wait, [draining])
    stack.callback(broker.terminate)
    return await stack.enter_async_context(aiomqtt.Client(HOST, GAUGE_PORT))


def obey(words: list[str]) -> None:
    match words:
        case ["set", "heater" | "drive" as name, value] if value.isdecimal() and len(value) < 4:
            DEVICES[name].setpoint = float(value)
        case (
            ["break" | "freeze" as fault, "heater" | "drive" | "gauge" as name]
            | ["lock" as fault, "heater" | "drive" as name]
            | ["garble" as fault, "drive" as name]
            | ["mute" as fault, "heater" as name]
        ):
            DEVICES[name].faults.add(fault)
        case ["mend"]:
            for device in DEVICES.values():
                device.faults.clear()
        case _:
            print(__doc__, flush=True)
            return
    print(f"Done: {' '.join(words)}.", flush=True)


async def main() -> None:
    async with AsyncExitStack() as stack:
        broker = await start_broker(stack)
        await serve_heater(stack)
        await serve_drive(stack)
        print(f"{__doc__}\nThe line is running until you press Ctrl-C.", flush=True)
        while True:
            if select.select([sys.stdin], [], [], 0)[0]:
                for line in os.read(sys.stdin.fileno(), 4096).decode().splitlines():
                    obey(line.split())
            gauge.setpoint = 50 * (40 / max(drive.measured, 1)) * (180 / max(heater.measured, 1))
            for device in DEVICES.values():
                device.scan()
            thickness = None if "break" in gauge.faults else round(gauge.measured, 1)
            message = json.dumps({"thickness": thickness, "time": gauge.measured_at})
            await broker.publish("line/gauge", message, retain=True)
            await asyncio.sleep(SCAN_SECONDS)


if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without.
    for ending in (signal.SIGTERM, signal.SIGHUP):  # As for Ctrl-C, so that the broker ends too.
        signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
