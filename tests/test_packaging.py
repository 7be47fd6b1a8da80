import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def pins(*files):
    lines = [line for name in files for line in (ROOT / name).read_text().splitlines() if "==" in line]
    return dict(line.partition(";")[0].split("==") for line in lines)


def needed_by(requirements):
    for requirement in requirements:
        if requirement.name in ("htcondor", "pywin32") and not requirement.marker.evaluate():
            continue
        yield requirement
        extras = {"", *requirement.extras}
        further = map(Requirement, metadata.requires(requirement.name) or ())
        yield from needed_by(
            each
            for each in further
            if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in extras)
        )


def test_the_pins_satisfy_everything_that_the_project_needs():
    for wanted, pinned in (
        (PROJECT["dependencies"], pins("requirements.txt")),
        (PROJECT["optional-dependencies"]["dev"], pins("requirements.txt", "requirements-dev.txt")),
    ):
        for requirement in needed_by(map(Requirement, wanted)):
            assert pinned[canonicalize_name(requirement.name)] in requirement.specifier, requirement
