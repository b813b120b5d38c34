"""Prints which variables a service reads, and whether it requires each, instead of starting it."""

import json
import runpy
import sys

from backstay.shared import process
from backstay.shared.settings import PREFIX, StorageSettings


def describe(kind):
    variables = {
        field.validation_alias or PREFIX + name.upper(): field.is_required()
        for name, field in kind.model_fields.items()
    }
    print(json.dumps(variables))
    return 0


if sys.argv[1] == "migrate":
    describe(StorageSettings)
else:
    process.run_service = lambda _name, kind, _serving: describe(kind)
    runpy.run_module(sys.argv[1].replace("-", "_"), run_name="__main__")
