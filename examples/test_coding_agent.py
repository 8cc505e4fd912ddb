"""The shell really runs, since the repository's state is what the test is about. The model and the tracker do not."""

import os
import subprocess

import coding_agent
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the model wrote its commands for a POSIX shell")

TESTS = """import unittest, price
class Total(unittest.TestCase):
    def test_discount(self):
        self.assertEqual(price.total(30, 5), 25)
"""


@pytest.fixture
def repository(tmp_path, monkeypatch):
    # Your own git settings would change what git prints.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    (tmp_path / "price.py").write_text("def total(price, discount):\n    return price + discount\n")
    (tmp_path / "test_price.py").write_text(TESTS)
    commit = "git init -q && git add . && git -c user.name=Ada -c user.email=ada@example.com commit -qm 'Add total'"
    subprocess.run(commit, shell=True, cwd=tmp_path, check=True)
    return tmp_path


@pytest.mark.cassette(stdio=["python tracker.py"], ignore=["tool.run_tests"])
def test_it_mends_the_bug(repository):
    assert "tests pass" in coding_agent.solve("Mend the bug in ticket 7.", repository)
    assert "price - discount" in (repository / "price.py").read_text()
