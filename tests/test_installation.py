"""The package does its main job when it is installed, and not only from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import shop

ROOT = Path(__file__).parents[1]
NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
PIP_INSTALL = (sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-compile")

RECORD_MODULES = """
    def closed(self, reason):
        import sys
        files = [module.__file__ for name, module in sys.modules.items() if name.split(".")[0] == "scrapy_beans"]
        open("modules.txt", "w").write("\\n".join(files))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def build_env(tmp_path_factory):
    """The declared build tools, installed once: isolated builds would install them three times."""
    tools = tmp_path_factory.mktemp("tools")
    requires = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["build-system"]["requires"]
    run(*PIP_INSTALL, "--target", tools, *requires)
    # A build imports the tools many times over, so let it keep their bytecode.
    return {**os.environ, "PYTHONPATH": str(tools), "PYTHONDONTWRITEBYTECODE": ""}


def wheel(source, env):
    """Built by way of the source distribution, as a release is."""
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source, env=env)
    (built,) = source.glob("dist/*.whl")
    return built


def git_url(source, env):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run(*git, *arguments, cwd=source, env=env)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("publish", [wheel, git_url])
def test_installed_copy_crawls_the_shop(publish, build_env, tmp_path_factory, serve, project):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("target")
    shutil.copytree(ROOT, source, ignore=NOT_SOURCE, dirs_exist_ok=True)
    package_files = files(source / "scrapy_beans")
    package = publish(source, build_env)
    run(*PIP_INSTALL, "--no-deps", "--no-build-isolation", "--target", target, package, env=build_env)

    installed = {path.name for path in target.iterdir() if path.suffix != ".dist-info"} - {"__pycache__"}
    assert installed == {"scrapy_beans", "_scrapy_beans_pytest.py"}
    assert files(target / "scrapy_beans") == package_files
    assert (target / "scrapy_beans/py.typed").is_file()

    project.write(serve(shop.answer), shop.BEANS + RECORD_MODULES)
    # Not `project.crawl()`, which forks from a process that has imported the checkout's copy.
    env = {**project.env, "PYTHONPATH": str(target)}
    run(sys.executable, "-m", "scrapy", "crawl", "s", "-O", "items.json", cwd=project.root, env=env)

    assert shop.by_rank(json.loads((project.root / "items.json").read_bytes())) == shop.ITEMS
    modules = (project.root / "modules.txt").read_text().splitlines()
    assert str(target / "scrapy_beans/__init__.py") in modules
    assert [module for module in modules if not Path(module).is_relative_to(target)] == []
