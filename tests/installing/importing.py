"""Run by a plain install's Python: imports all that its code may ever import, and lists what fails.

Services import much only on first use, so that one run proves little.
"""

import ast
import sys
from importlib import import_module
from importlib.metadata import files

# Each of these is documented as needing an extra.
OF_EXTRAS = (
    "agent_server/workflows/temporal/",
    "backstay/local/model/convert.py",
    "backstay/local/model/download.py",
    "backstay/shared/temporal.py",
    "document_service/",
    "speech_service/",
)
NOT_MODULES = ("backstay/skills/", "backstay/starter/template/")
OF_NEWER_PYTHONS = {"annotationlib"}


def imports_in(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            name = getattr(node, "module", None) or node.names[0].name
            is_of_an_extra = f"{name.replace('.', '/')}/".startswith(OF_EXTRAS)
            if not is_of_an_extra and name not in OF_NEWER_PYTHONS:
                yield ast.unparse(node)


def main():
    sources = [
        file
        for file in files("backstay")
        if file.suffix == ".py" and not str(file).startswith(OF_EXTRAS + NOT_MODULES)
    ]
    failures = []
    for file in sources:
        try:
            if file.stem != "__main__":
                import_module(".".join(file.with_suffix("").parts).removesuffix(".__init__"))
            for statement in imports_in(file.read_binary()):
                exec(statement, {})
        except Exception as error:
            failures.append(f"{file}: {error!r}")
    print(*sources, sep="\n")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
