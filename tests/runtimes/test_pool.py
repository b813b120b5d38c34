import asyncio
from pathlib import Path

import pytest

from backstay.errors import BackstayError
from backstay.shared.limits import MIB
from backstay.shared.runtimes.pool import Pool

WORK = "tests.runtimes.work"


@pytest.fixture
async def pool(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("BACKSTAY_SERVICE_TOKEN", "secret")
    async with Pool(1, 512 * MIB).running() as pool:
        yield pool


async def failure(call):
    with pytest.raises(BackstayError) as raised:
        await call
    return raised.value


async def test_a_worker_is_kept_through_refusals_and_bugs_and_holds_no_secret(pool, caplog):
    pid, environment = await pool.run(f"{WORK}:facts")
    assert "secret" not in environment.values()
    assert [each async for each in pool.stream(f"{WORK}:count", 3)] == [0, 1, 2]
    assert (await failure(pool.run(f"{WORK}:refuse"))).message == "It is encrypted."
    bug = await failure(pool.run(f"{WORK}:stumble", "private words"))
    assert bug.code == "INTERNAL"
    assert "private words" not in f"{bug} {vars(caplog.records[0])}"

    stopped_early = pool.stream(f"{WORK}:count", 100)
    assert await anext(stopped_early) == 0
    await stopped_early.aclose()
    assert (await pool.run(f"{WORK}:facts"))[0] == pid


async def test_a_crash_a_bomb_and_a_hang_each_fail_only_their_own_call(pool, tmp_path):
    crash, bomb, hang, sound = await asyncio.gather(
        failure(pool.run("os:abort")),
        failure(pool.run(f"{WORK}:allocate", 1024 * MIB)),
        failure(pool.run(f"{WORK}:hang", tmp_path / "pid", seconds=0.5)),
        pool.run(f"{WORK}:allocate", MIB),
    )
    assert [crash.code, bomb.code, hang.code] == [*["WORKER_CRASHED"] * 2, "PAYLOAD_TOO_LARGE"]
    assert sound == MIB


@pytest.mark.slow
async def test_a_cancelled_call_frees_its_place(pool, tmp_path):
    pid_file = tmp_path / "pid"
    hanging = asyncio.create_task(pool.run(f"{WORK}:hang", pid_file))
    while not (pid_file.exists() and pid_file.read_text().endswith("\n")):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    hanging.cancel()
    assert (await pool.run(f"{WORK}:facts"))[0] != int(pid_file.read_text())
