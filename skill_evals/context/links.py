"""The files elsewhere in its repository that a skill links to."""

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from skill_evals.context.plugins import Fetch, PluginPart, declared_name, folders_above
from skill_evals.context.references import PROJECT, is_named, modules_beside, paths_named
from skill_evals.errors import InputError
from skill_evals.suites import limits
from skill_evals.suites.paths import SKILL_FILE, files_under, project_root, real, safe_name, shown, text_of

_LEVELS_WITHOUT_A_PROJECT = 3


@dataclass
class Links:
    """What following a skill's links found."""

    files: dict[str, Path] = field(default_factory=dict)
    """Where each comes from, by its path from the skill's folder."""
    targets: set[Path] = field(default_factory=set)
    """Every file and folder that a link may mean, whether or not it exists."""
    notes: list[str] = field(default_factory=list)


class LinkFollower:
    """Follows the links in a skill's files, and in the files that those lead to. `skip` says what is never staged."""

    def __init__(self, skill: Path, name: str, fetch: Fetch, skip: Callable[[Path], bool]) -> None:
        self._skill = skill
        self._name = name
        self._fetch = fetch
        self._skip = skip
        self._top = project_root(skill) or folders_above(skill)[: _LEVELS_WITHOUT_A_PROJECT + 1][-1]
        self._in_project = skill.parent.name == "skills" and skill.parent.parent.name.startswith(".")
        self._links = Links()
        self._size = 0
        self._followed: set[str] = set()

    def follow(self, texts: Mapping[str, str]) -> Links:
        """Follows the links in the skill's own files, whose `texts` are given by path, for as far as they lead."""
        wanted: list[tuple[str, ...]] = []
        for file, text in texts.items():
            wanted += paths_named(file, text, in_project=self._in_project)
        wanted += self._project_subagents(texts.get(SKILL_FILE, ""))
        added = self._follow_once(wanted, direct=True)
        while added:
            wanted = []
            for file in added:
                wanted += self._onward(file)
            added = self._follow_once(wanted, direct=False)
        return self._links

    def _follow_once(self, links: list[tuple[str, ...]], *, direct: bool) -> list[str]:
        """Adds what each link means, out of the paths that it may mean, and gives the files that are new.

        The links are `direct` if they are in the skill's own files.
        """
        links = list(dict.fromkeys(links))
        places = set(filter(self._is_elsewhere, map(self._place, chain.from_iterable(links))))
        whole_skills = {place.parent for place in places if direct and place.name == SKILL_FILE}
        self._fetch(places | whole_skills)
        self._links.targets |= places
        added = []
        for meanings in links:
            meant = next((path for path in meanings if os.path.lexists(self._place(path))), None)
            if meant:
                added += self._add(meant, direct)
        return added

    def _place(self, path: str) -> Path:
        return Path(os.path.normpath(self._skill / path))

    def _is_elsewhere(self, place: Path) -> bool:
        own = place.is_relative_to(self._skill) or self._skill.is_relative_to(place)
        return place.is_relative_to(self._top) and not own

    def _project_subagents(self, text: str) -> Iterator[tuple[str, ...]]:
        """The project's own subagents that this text names, as links."""
        folder = self._place(f"{PROJECT}.claude/agents")
        if self._in_project and folder.is_relative_to(self._top):
            self._fetch([folder])
            for path in sorted(folder.glob("*.md")):
                if is_named(PluginPart("subagent", declared_name(path, path.stem)), "", text):
                    yield (f"{PROJECT}.claude/agents/{path.name}",)

    def _onward(self, file: str) -> Iterator[tuple[str, ...]]:
        """The links in a linked file and, for a script, the modules beside it that it may import."""
        place = self._place(file)
        text = text_of(self._links.files[file])
        yield from paths_named(file, text, in_project=False)
        if not file.lower().endswith(".md") and text:
            self._fetch([place.parent])
            yield from ((posixpath.join(posixpath.dirname(file), name),) for name in modules_beside(place, text))

    def _add(self, path: str, direct: bool) -> list[str]:
        """Adds the file or the folder at this path, and gives the files that are new.

        A link to another skill brings all of it, so only the skill's own links may do that.
        """
        if direct and posixpath.basename(path) == SKILL_FILE:
            path = posixpath.dirname(path)
        place = self._place(path)
        if path in self._followed or not self._is_elsewhere(place) or not self._may_stage(place):
            return []
        self._followed.add(path)
        try:
            files = self._files_at(path, place, direct)
        except (InputError, OSError) as error:
            self._links.notes.append(f"The skill links to {shown(place)}, which is not staged: {error}.")
            return []
        self._links.files |= files
        return list(files)

    def _files_at(self, path: str, place: Path, direct: bool) -> dict[str, Path]:
        if place.is_dir():
            below = files_under(real(place), [self._top], lambda entry: not self._may_stage(entry))
            found = {f"{path}/{name}": source for name, source in below}
        else:
            found = {path: real(place)} if place.is_file() else {}
        files = {
            name: source
            for name, source in found.items()
            if name not in self._links.files and (direct or source.name != SKILL_FILE)
        }
        size = self._size + sum(source.stat().st_size for source in files.values())
        if len(files) + len(self._links.files) > limits.LINKED_FILES or size > limits.LINKED_BYTES:
            most = f"{limits.LINKED_FILES:,} files and {limits.LINKED_BYTES // limits.MB} MB"
            raise InputError(f"linked files are limited to {most}")
        self._size = size
        return files

    def _may_stage(self, place: Path) -> bool:
        source = real(place)
        if not source.is_relative_to(self._top) or source.is_relative_to(self._skill):
            return False
        # The folders that hold the skill itself are no reason to leave anything out.
        parts = {place, *place.parents, source, *source.parents}
        way = [part for part in parts if not self._skill.is_relative_to(part)]
        return not any(self._skip(part) or is_copy_of(self._name, part) for part in way)


def is_copy_of(name: str, folder: Path) -> bool:
    """Whether this folder holds a skill of that name, which would give it to the baseline."""
    return os.path.lexists(folder / SKILL_FILE) and name_of_skill(folder) == name


def name_of_skill(folder: Path) -> str:
    return safe_name(declared_name(folder / SKILL_FILE, folder.name))
