"""Reading a skill's history. Nothing here touches the user's working tree or index."""

import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from skill_evals.errors import InputError

_NO_PROGRAMS = ("-c", "log.showSignature=false", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
"""A repository's settings can name programs for git to start, and reading its history needs none of these."""


def repository_root(path: Path) -> Path | None:
    """The nearest folder that has a `.git`. It is asked for often, so it makes no `Path` for the others."""
    place = os.path.realpath(path)
    while not os.path.lexists(f"{place}{os.sep}.git"):
        above, _ = os.path.split(place)
        if above == place:
            return None
        place = above
    return Path(place)


@dataclass(frozen=True)
class Repository:
    """A git repository, read through the `git` program."""

    root: Path

    @classmethod
    def around(cls, path: Path) -> "Repository | None":
        """The innermost repository that holds this path, if there is one."""
        root = repository_root(path)
        return cls(root) if root else None

    def git(self, *args: str, stdin: str = "", env: dict[str, str] | None = None, codes: Container[int] = (0,)) -> str:
        """What git prints for these arguments. An exit code that is not among `codes` is an error."""
        try:
            done = subprocess.run(
                ["git", "--literal-pathspecs", "--no-optional-locks", *_NO_PROGRAMS, *args],
                cwd=self.root,
                env=os.environ | (env or {}),
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="surrogateescape",
            )
        except OSError as error:
            raise InputError(f"git is needed for this, and could not be run: {error}") from error
        if done.returncode not in codes:
            raise InputError(f"{self.root}: git {args[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def commit(self, ref: str) -> str | None:
        """The hash of the commit that `ref` names, or None if it names none."""
        try:
            return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").strip()
        except InputError:
            return None

    def as_used_at(self, ref: str, *, branch_point: bool = False) -> str | None:
        """The commit that `ref` means. For a submodule of the project we are in, the one that the project used then."""
        outer = Repository.around(self.root.parent)
        if outer and not Path.cwd().is_relative_to(self.root) and outer.submodules(self.root):
            commit = outer.merge_base(ref) if branch_point else outer.commit(ref)
            if not commit:
                return None
            return self.commit(outer.submodules(self.root, commit).get(self.root, ""))
        return self.commit(ref)

    def submodules(self, place: Path, commit: str = "HEAD") -> dict[Path, str]:
        """The commit of each submodule at or below `place`."""
        if not self.commit(commit):
            return {}
        submodules = {}
        for entry in self.git("ls-tree", "-rz", commit, "--", str(place)).split("\0"):
            if entry.startswith("160000 "):
                about, _, name = entry.partition("\t")
                submodules[self.root / name] = about.split()[2]
        return submodules

    def hint(self) -> str:
        """Why history may be missing, as the end of a message."""
        try:
            shallow = self.git("rev-parse", "--is-shallow-repository").strip() == "true"
        except InputError as error:
            return f" ({error})"
        if shallow:
            return " (this is a shallow clone; `git fetch --unshallow` gets the rest)"
        return "" if self.commit("HEAD") else " (the repository has no commit yet)"

    def is_ancestor(self, commit: str, of: str) -> bool:
        return not self.git("rev-list", "-1", commit, f"^{of}")

    def common_folder(self) -> Path:
        """The folder with its objects and settings. That of a worktree or a submodule lies outside it."""
        with suppress(InputError):
            return Path(os.path.realpath(self.root / self.git("rev-parse", "--git-common-dir").rstrip("\n")))
        return self.root / ".git"

    def other_copies(self, folder: Path) -> list[Path]:
        """Where else git keeps the files of `folder`: among its objects, and in the other worktrees."""
        places = [self.root / ".git", self.common_folder()]
        with suppress(InputError):
            for line in self.git("worktree", "list", "--porcelain").splitlines():
                if line.startswith("worktree "):
                    places.append(Path(line.removeprefix("worktree ")) / folder.relative_to(self.root))
        return places

    def last_change(self, path: Path) -> str | None:
        """The latest commit of this branch that changed the path."""
        if not path.is_relative_to(self.root) or not self.commit("HEAD"):
            return None
        return self.git("log", "-1", "--format=%H", "--", str(path)).strip() or None

    def uncommitted(self, *places: Path) -> list[Path]:
        """The files in these places that differ from HEAD, or that git does not have."""
        status = self.git(
            "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--", *map(str, places)
        )
        return [self.root / line[3:] for line in status.split("\0") if line]

    def untracked(self, folder: Path, *, ignored: bool = False) -> list[Path]:
        """The new files in `folder` or, with `ignored`, those that git ignores. A whole folder is given as one path."""
        flags = ["--others", "--exclude-standard", "--directory", "-z"]
        if ignored:
            flags.append("--ignored")
        return [self.root / name for name in self.git("ls-files", *flags, "--", str(folder)).split("\0") if name]

    def ignored(self, paths: Iterable[Path]) -> set[Path]:
        """Those of these paths that git ignores, here or in a submodule. None may lie beyond a link."""
        by_folder: dict[Path, list[Path]] = defaultdict(list)
        for path in paths:
            if path.is_relative_to(self.root):
                by_folder[path.parent].append(path)
        own: list[Path] = []
        by_submodule: dict[Path, list[Path]] = defaultdict(list)
        for folder, inside in by_folder.items():
            submodule = self._submodule_around(folder)
            if submodule:
                by_submodule[submodule] += inside
            else:
                own += inside
        if not (own or by_submodule):
            return set()

        asked = "".join(f"{path}\0" for path in (*own, *by_submodule))
        # It exits with 1 if none is ignored, and refuses the flag for literal paths.
        answer = self.git("--no-literal-pathspecs", "check-ignore", "-z", "--stdin", stdin=asked, codes=(0, 1))
        named = {Path(name) for name in answer.split("\0") if name}
        ignored = named.intersection(own)
        for submodule, inside in by_submodule.items():
            if submodule in named:  # No submodule, but a clone that git ignores as a whole.
                ignored.update(inside)
            else:
                ignored |= Repository(submodule).ignored(inside)
        return ignored

    def rule_that_ignores(self, path: Path) -> tuple[Path, int] | None:
        """The file and the line of the rule by which git ignores a path, if it does."""
        asked = ("--no-literal-pathspecs", "check-ignore", "--verbose", "-z", "--stdin")
        answer = self.git(*asked, stdin=f"{path}\0", codes=(0, 1))
        if not answer:
            return None
        source, line, pattern, *_ = answer.split("\0")
        return None if pattern.startswith("!") else (self.root / source, int(line))

    def exclude_files(self) -> list[Path]:
        """The files of rules that apply to the whole repository: the user's, and then its own. They may not exist."""
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        users = self.git("config", "--path", "--get", "core.excludesFile", codes=(0, 1)).rstrip("\n")
        own = self.git("rev-parse", "--git-path", "info/exclude").rstrip("\n")
        return [self.root / (users or settings / "git" / "ignore"), self.root / own]

    def _submodule_around(self, folder: Path) -> Path | None:
        """The outermost repository inside this one that holds `folder`."""
        place = self.root
        for part in folder.relative_to(self.root).parts:
            place /= part
            if os.path.lexists(place / ".git"):
                return place
        return None

    def merge_base(self, ref: str) -> str:
        """The commit at which this branch left `ref`."""
        commit = self.as_used_at(ref, branch_point=True)
        if not commit:
            raise InputError(f"{self.root}: no commit named {ref}{self.hint()}")
        if commit != self.commit(ref):  # A submodule may have been moved back, or to another branch.
            return commit
        try:
            return self.git("merge-base", commit, "HEAD").strip()
        except InputError as error:
            raise InputError(f"{self.root}: {ref} and HEAD share no history; fetch the whole history") from error

    def changed_since(self, commit: str) -> set[Path]:
        """The files that differ from that commit, uncommitted and new ones included."""
        names = self.git("diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", commit, "--")
        names += self.git("ls-files", "--others", "--exclude-standard", "-z")
        return {self.root / name for name in names.split("\0") if name}

    def watched(self) -> set[Path]:
        """The files and submodules whose edits git notices. It can be told to assume that a file is unchanged."""
        entries = self.git("ls-files", "-v", "-z").split("\0")
        return {self.root / entry[2:] for entry in entries if entry.startswith("H ")}

    def files_at(self, commit: str) -> list[Path]:
        return [self.root / name for name in self.git("ls-tree", "-rz", "--name-only", commit).split("\0") if name]

    def text_at(self, commit: str | None, path: Path) -> str:
        """A file in a commit or, with None, in the working tree. Empty if there is no such file."""
        if commit is None:
            return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        try:
            return self.git("cat-file", "blob", f"{commit}:{path.relative_to(self.root).as_posix()}")
        except InputError:
            return ""

    @contextmanager
    def exported(self, commit: str, folder: Path) -> Iterator[tuple[Path, Callable[[Iterable[Path]], None]]]:
        """A temporary copy of `folder` as it was at `commit`, and a function that adds other paths beside it.

        The copy does not exist if the folder did not.
        """
        with tempfile.TemporaryDirectory(prefix="skill-lift-") as name:
            export = _Export(self, commit, Path(name).resolve() / self.root.name)
            copy = export.tree / folder.relative_to(self.root)
            export.fetch([copy])
            yield copy, export.fetch


def as_cloned(file: Path) -> str | None:
    """A file's text as others may have written it: as it is committed, in a repository that has a remote.

    None if it is the user's own. For a link or where git cannot tell, it is all that the file says now.
    """
    repository = Repository.around(file.parent)
    if not repository:
        return None
    path = Path(os.path.realpath(file.parent)) / file.name
    with suppress(InputError):
        if not (repository.git("remote") and repository.git("ls-files", "--", str(path))):
            return None
        if not path.is_symlink():
            return repository.text_at("HEAD", path)
    return repository.text_at(None, path)


class _Export:
    """Writes the parts of a commit that are asked for into `tree`, through an index of its own."""

    def __init__(self, repository: Repository, commit: str, tree: Path) -> None:
        self.tree = tree
        self._repository = repository
        self._env = {"GIT_INDEX_FILE": str(tree / ".git" / "index")}
        self._fetched: set[Path] = set()
        self._submodules_left = repository.submodules(repository.root, commit)
        (tree / ".git").mkdir(parents=True)
        repository.git("read-tree", "--no-sparse-checkout", commit, env=self._env)

    def fetch(self, paths: Iterable[Path]) -> None:
        """Writes these files and folders of the tree, and whatever the links among them lead to."""
        while wanted := {path for path in paths if self._is_new(path)}:
            self._fetched |= wanted
            self._write_submodules_touching(wanted)
            places = [str(path.relative_to(self.tree)) for path in wanted]
            listed = self._repository.git("ls-files", "-z", "--", *places, env=self._env).split("\0")
            names = "".join(f"{name}\0" for name in listed if name and not (self.tree / name).is_dir())
            if not names:
                return
            prefix = f"--prefix={self.tree}/"
            self._repository.git("checkout-index", "-fz", "--stdin", prefix, stdin=names, env=self._env)
            # A skill may link to files shared elsewhere in the repository.
            paths = [Path(os.path.realpath(path)) for path in self.tree.rglob("*") if path.is_symlink()]

    def _is_new(self, path: Path) -> bool:
        return path.is_relative_to(self.tree) and self._fetched.isdisjoint((path, *path.parents))

    def _write_submodules_touching(self, paths: set[Path]) -> None:
        for place in list(self._submodules_left):
            copy = self._in_tree(place)
            if any(path.is_relative_to(copy) or copy.is_relative_to(path) for path in paths):
                self._write_submodule(place, self._submodules_left.pop(place))

    def _write_submodule(self, place: Path, commit: str) -> None:
        if not os.path.lexists(place / ".git"):
            return  # One that is not checked out is empty today too.
        submodule = Repository(place)
        env = {"GIT_INDEX_FILE": str(self.tree / ".git" / f"index-{commit}")}
        submodule.git("read-tree", commit, env=env)
        submodule.git("checkout-index", "-af", f"--prefix={self._in_tree(place)}/", env=env)
        for inner, inner_commit in submodule.submodules(place, commit).items():
            self._write_submodule(inner, inner_commit)

    def _in_tree(self, place: Path) -> Path:
        return self.tree / place.relative_to(self._repository.root)
