"""The commits that an agent made."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skill_evals_runner.job import Commit
from skill_evals_runner.processes.environment import child_environment

MAX_COMMITS = 100
"""For each repository. The newest are kept."""
_MAX_REPOSITORIES = 10
_MAX_FILES = 200
_MAX_MESSAGE_CHARS = 10_000
_OBJECT_NAME = re.compile(r"^[0-9a-f]{40}\b", re.MULTILINE)


def tips(git: Path) -> set[str]:
    """The commits that a repository's references point to."""
    return {name for text in _references(git).values() for name in _OBJECT_NAME.findall(text.decode("latin-1"))}


def made_since(repositories: Mapping[str, Path], before: Mapping[str, set[str]]) -> tuple[Commit, ...]:
    """The commits that the agent made, oldest first.

    `repositories` and `before`, which holds their earlier `tips`, go by the name of each `.git`.
    """
    made: list[Commit] = []
    for name, git in list(repositories.items())[:_MAX_REPOSITORIES]:
        if tips(git) - before.get(name, set()):
            # What came with a clone is not the agent's work.
            earlier = sorted(before[name]) if name in before else ["--remotes"]
            made += _read(name.removesuffix(".git").rstrip("/"), _log(git, earlier))
    return tuple(made)


def _references(git: Path) -> dict[str, bytes]:
    references = {}
    below = (Path(parent, name) for parent, _, names in os.walk(git / "refs") for name in names)
    for path in (git / "HEAD", git / "packed-refs", git / "shallow", *below):
        with suppress(OSError):
            if path.is_file() and not path.is_symlink():
                references[path.relative_to(git).as_posix()] = path.read_bytes()
    return references


def _log(git: Path, earlier: list[str]) -> str:
    """The `git log` of what `earlier` does not reach, or nothing if git cannot give it.

    Git runs outside the sandbox here, so it is given the objects and references alone. The repository's own
    configuration is the agent's to write, and can name programs for git to start.
    """
    program = shutil.which("git")
    # As a link, either could lead git to another repository of the user's.
    if not program or (git / "objects").is_symlink() or (git / "refs").is_symlink():
        return ""
    with tempfile.TemporaryDirectory(prefix="skill-lift-git-") as bare, suppress(OSError, subprocess.TimeoutExpired):
        Path(bare, "refs").mkdir()
        for name, content in _references(git).items():
            Path(bare, name).parent.mkdir(parents=True, exist_ok=True)
            Path(bare, name).write_bytes(content)
        places = {"GIT_DIR": bare, "GIT_OBJECT_DIRECTORY": str(git / "objects"), "HOME": bare}
        shape = [
            f"--max-count={MAX_COMMITS}",
            "--topo-order",
            "--reverse",
            "--name-status",
            "--format=%x00%D%x00%B%x00",
        ]
        revisions = ["--ignore-missing", "--branches", "--tags", "HEAD", "--not", *earlier, "--"]
        return subprocess.run(
            [program, "-c", "core.quotePath=false", "log", *shape, *revisions],
            cwd=bare,
            env=child_environment() | places | {"GIT_CONFIG_NOSYSTEM": "1"},
            input=b"",
            capture_output=True,
            timeout=60,
        ).stdout.decode("utf-8", "replace")
    return ""


def _read(repository: str, log: str) -> list[Commit]:
    fields = log.split("\0")[1:]
    commits = []
    for refs, message, listing in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        files = [line.replace("\t", " ") for line in listing.split("\n") if line]
        if len(files) > _MAX_FILES:
            files[_MAX_FILES:] = [f"and {len(files) - _MAX_FILES:,} more files"]
        commits.append(
            Commit(repository=repository, refs=refs, message=message.strip()[:_MAX_MESSAGE_CHARS], files=tuple(files))
        )
    return commits
