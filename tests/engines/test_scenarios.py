"""Two real engines and the stand-in. `make test-engines` puts all the real ones through these."""

from dataclasses import replace

import pytest

from tests.engines.scenarios import scenarios_of


@pytest.mark.parametrize(
    ("engine", "scenario"),
    [(engine, each) for engine in ("goose", "crush", "cursor") for each in scenarios_of(engine)],
)
def test_scenario(shared_trial, engine, scenario):
    scenario(replace(shared_trial, engine=engine))
