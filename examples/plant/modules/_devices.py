"""The line's three devices, one for each protocol. For a real line, this is the file to change."""

import asyncio
import logging
import math
import os
import time
from dataclasses import dataclass
from typing import Literal, Protocol

import aiomqtt
from asyncua import ua
from asyncua.client.client import Client as OpcUaClient
from asyncua.ua.uaerrors import UaError
from pydantic import BaseModel, FiniteFloat
from pymodbus import ModbusException
from pymodbus.client import AsyncModbusTcpClient

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 4
STALE_SECONDS = 5

# What a device that is away, refuses or talks nonsense can raise. A timeout is an OSError.
FAILURES = (OSError, ValueError, ModbusException, UaError, aiomqtt.MqttError)


@dataclass
class Reading:
    quality: Literal["good", "stale", "bad", "unreachable"]
    unit: str
    measured: float | None = None
    setpoint: float | None = None
    age_seconds: int | None = None


def judged(
    unit: str, measured: float | None, measured_at: float, setpoint: float | None = None
) -> Reading:
    age = round(time.time() - measured_at)
    if measured is None or not math.isfinite(measured):  # A failed sensor may just say NaN.
        return Reading("bad", unit, None, setpoint, age)
    # A time in the future means that a clock is wrong, and so that the age is unknown.
    return Reading("stale" if abs(age) > STALE_SECONDS else "good", unit, measured, setpoint, age)


class Device(Protocol):
    unit: str

    async def read(self) -> Reading: ...


async def read(device: Device) -> Reading:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return await device.read()
    except FAILURES as error:
        logging.warning("Cannot read the %s: %r", type(device).__name__, error)
        return Reading("unreachable", device.unit)


class Heater:
    """Modbus TCP, in tenths of a degree. It has no quality or time, so the PLC gives both."""

    unit = "°C"
    port = int(os.environ.get("HEATER_PORT", "15020"))

    def _client(self) -> AsyncModbusTcpClient:
        # By default, pymodbus sends an unanswered request three more times, even a write.
        return AsyncModbusTcpClient(HOST, port=self.port, timeout=TIMEOUT_SECONDS, retries=0)

    async def read(self) -> Reading:
        async with self._client() as plc:
            reply = await plc.read_holding_registers(0, count=5)
        if reply.isError():
            raise ModbusException(str(reply))
        setpoint, measured, fault, time_high, time_low = reply.registers
        scanned_at = time_high << 16 | time_low
        return judged(self.unit, None if fault else measured / 10, scanned_at, setpoint / 10)

    async def write(self, setpoint: float) -> None:
        async with self._client() as plc:
            reply = await plc.write_register(0, round(setpoint * 10))
        if reply.isError():
            raise ModbusException(str(reply))


class Drive:
    """OPC UA, where each value has a status and a time of its own."""

    unit = "m/min"
    url = f"opc.tcp://{HOST}:{os.environ.get('DRIVE_PORT', '14840')}"

    def _client(self) -> OpcUaClient:
        client = OpcUaClient(self.url, TIMEOUT_SECONDS)
        client.session_timeout = 30_000  # In ms. A device has few sessions, and we may lose one.
        return client

    async def read(self) -> Reading:
        async with self._client() as drive:
            setpoint = await drive.get_node("ns=2;s=Setpoint").read_value()
            speed = await drive.get_node("ns=2;s=Speed").read_data_value(raise_on_bad_status=False)
        measured = None
        if speed.Value and speed.StatusCode and speed.StatusCode.is_good():
            measured = round(speed.Value.Value, 1)
        measured_at = speed.SourceTimestamp.timestamp() if speed.SourceTimestamp else 0
        return judged(self.unit, measured, measured_at, round(setpoint, 1))

    async def write(self, setpoint: float) -> None:
        async with self._client() as drive:
            # A bare float would be sent with a timestamp, which a server may refuse.
            value = ua.DataValue(ua.Variant(setpoint, ua.VariantType.Double))
            await drive.get_node("ns=2;s=Setpoint").write_value(value)


class Gauge:
    """MQTT. The broker retains the last message, long after the gauge has died."""

    unit = "µm"
    port = int(os.environ.get("GAUGE_PORT", "11883"))

    class Message(BaseModel):
        thickness: FiniteFloat | None
        time: FiniteFloat

    async def read(self) -> Reading:
        async with aiomqtt.Client(HOST, self.port) as broker:
            await broker.subscribe("line/gauge")
            last = self.Message.model_validate_json((await anext(broker.messages)).payload)
        return judged(self.unit, last.thickness, last.time)
