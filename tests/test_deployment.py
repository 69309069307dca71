"""The Docker image and the Compose file support queries on PostgreSQL."""

import re
import tomllib

import sqlalchemy

from ann_exp.urls import PASSWORD_VARIABLE
from tests.support import ROOT
from tests.team import COMPOSE


def test_image_installs_the_default_postgresql_driver():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = pyproject["project"]["optional-dependencies"]
    driver = sqlalchemy.make_url("postgresql://").get_driver_name()
    commands = re.findall(r"uv sync .*", (ROOT / "deploy/Dockerfile").read_text())
    assert commands
    for command in commands:
        requirements = [
            requirement
            for extra in re.findall(r"--extra (\w+)", command)
            for requirement in extras[extra]
        ]
        assert driver in [re.match(r"[\w-]+", requirement)[0] for requirement in requirements]


def test_compose_passes_the_database_password_to_commands():
    assert PASSWORD_VARIABLE in COMPOSE["services"]["ann-exp"]["environment"]
