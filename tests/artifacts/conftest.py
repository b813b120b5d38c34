from contextlib import ExitStack

import pytest


@pytest.fixture
def actor(mesh):
    with ExitStack() as stack:
        yield lambda *roles, **where: stack.enter_context(mesh.admin.new_actor(*roles, **where))
