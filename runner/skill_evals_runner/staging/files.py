"""Putting files into a run's folder."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from skill_evals_runner.job import AgentError, File, SkillSource


def make_git_root(folder: Path) -> None:
    """Make the folder an empty repository, where agents stop looking upwards for skills."""
    git = folder / ".git"
    git.mkdir()
    for name in ("objects", "refs", "info", "hooks"):
        (git / name).mkdir()
    (git / "HEAD").write_bytes(b"ref: refs/heads/main\n")


def hide_from_git(folder: Path, skill_folders: Collection[str], staged: Iterable[str]) -> None:
    """Exclude the staged files, so that `git status` is the same in both arms. A new skill can still be committed."""
    prefixes = tuple(f"{name}/" for name in skill_folders)
    names = [*prefixes, *sorted(name for name in staged if not name.startswith(prefixes))]
    exclude = folder / ".git" / "info" / "exclude"
    if names and (folder / ".git").is_dir():
        # We write with the user's rights, and `setup` may have left a link on the way.
        if not Path(os.path.realpath(exclude)).is_relative_to(folder):
            raise AgentError("setup", "Cannot stage the skill: .git/info/exclude leads out of the run folder.")
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("ab") as file:
            file.writelines(b"\n/" + re.sub(rb"[][*?\\ ]", rb"\\\g<0>", name.encode()) + b"\n" for name in names)


def unpack(source: SkillSource, root: Path) -> Path:
    """Writes a copy of the skill's own folder below `root`, deep enough for the files from above it."""
    levels = max(file.path.split("/").count("..") for file in source.files)
    home = posixpath.join(*["_"] * levels, *Path(source.path).parts[-1:])
    write_files(root, (f.model_copy(update={"path": posixpath.normpath(f"{home}/{f.path}")}) for f in source.files))
    return root / home


def write_files(folder: Path, files: Iterable[File], below: str = "") -> None:
    """Write the files into `folder`, or its subfolder `below`. Raises `AgentError` for one that would lie outside."""
    for file in files:
        try:
            base = (folder / below).resolve()
            target = (base / file.path).resolve()
            if not (base.is_relative_to(folder) and target.parent.is_relative_to(base)):
                raise ValueError("it would be outside the run folder")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.content)
        except (ValueError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            raise AgentError("setup", f"Cannot stage {str(Path(below, file.path))!r}: {error}.") from error
        if file.executable:
            target.chmod(0o755)
