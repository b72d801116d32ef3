import os

import pytest
from hypothesis import settings

pytest_plugins = ["pytester"]
pytest.register_assert_rewrite("support.watching")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests of a Docker engine list and remove its images, so each engine's share one worker. Others go by file."""
    if not config.pluginmanager.hasplugin("xdist"):
        return
    for item in items:
        uses_docker = "testbed" in item.fixturenames and "podman" not in item.fixturenames
        engine = "second_engine" if item.get_closest_marker("second_engine") else "docker"
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(engine if uses_docker else item.path.stem))


def pytest_itemcollected(item):
    if item.path.is_relative_to(item.config.rootpath / "tests/unit") and not item.get_closest_marker("slow"):
        item.add_marker(pytest.mark.quick)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _unskipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _unskipped((yield), collector.config)


def _unskipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _no_settings_of_the_developer(monkeypatch):
    for name in os.environ:
        ours = name.startswith(("HOOKMATRIX_", "_HOOKMATRIX_")) and not name.startswith("HOOKMATRIX_TEST_")
        if ours or name.startswith(("GITHUB_", "ASCEND_", "NOX")) or name.endswith("_VISIBLE_DEVICES"):
            monkeypatch.delenv(name)
