"""A temporary copy of a skill as a commit had it, together with the files that git ignores.

Git has no old version of an ignored file, such as a build. Without today's, the old skill might not work at all, and
then any edit would pass against it. So it gets every ignored file that is staged with today's version, and those that
only it still names.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from skill_evals.changes.renames import places_at
from skill_evals.context.layout import Layout, LayoutReader
from skill_evals.context.plugin_files import strays_named_in
from skill_evals.context.plugins import MARKETPLACE, Fetch, PluginFinder, PluginFolder
from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.settings import ContextChoice
from skill_evals.suites import limits, read_suite, repository_root
from skill_evals.suites.bundles import is_withheld
from skill_evals.suites.model import Suite
from skill_evals.suites.paths import SKILL_FILE, files_under, is_plugin, real
from skill_evals_runner.confinement.bubblewrap import links_on_the_way


def ignored_files(layout: Layout) -> list[Path]:
    """The files and links that git ignores among those that a layout is staged from."""
    repository = Repository.around(layout.skill)
    if not repository:
        return []
    places = list(layout.files_by_place())
    for copy in layout.plugins:
        places += [copy.plugin.root / place for place in copy.plugin.skills]
        if copy.plugin.marketplace:
            places.append(copy.plugin.marketplace / MARKETPLACE)
    return _ignored_among(places, repository)


def todays_ignored_files(suite: Suite, context: ContextChoice) -> list[Path]:
    """`ignored_files` for today's version in that context. One that cannot be staged has none."""
    try:
        layout = LayoutReader().of(suite, context)
    except InputError:
        return []
    return ignored_files(layout)


def _ignored_among(places: Iterable[Path], repository: Repository) -> list[Path]:
    """Those of the files at these places, and of the links that lead to them, that git ignores."""
    paths: set[Path] = set()
    for place in places:
        source = real(place)
        if source.is_file():
            paths.add(source)
        if source != place:
            paths.update(Path(link) for link, _ in links_on_the_way(place))
    return sorted(repository.ignored(paths))


def layout_at(place: Path, suite: Suite, context: ContextChoice, fetch: Fetch = lambda paths: None) -> Layout:
    """The layout of another version of a skill. It takes today's name, and leaves out what today's leaves out."""
    private = private_at(place, suite)
    if any(case.solution and case.solution.command for case in suite.cases):
        private += read_suite(place).private  # A solution's files may have been elsewhere then.
    return LayoutReader(fetch).read(real(place), suite.skill.name, private, context)


def private_at(place: Path, suite: Suite) -> list[Path]:
    """Where the suite's private files would be for a copy of its skill at this place."""
    return [Path(os.path.normpath(place / os.path.relpath(path, suite.skill.path))) for path in suite.private]


class Checkout:
    """The part of a commit that a skill needs, in a temporary folder that grows as more is asked of it."""

    def __init__(self, suite: Suite, repository: Repository, skill: Path, fetch: Fetch) -> None:
        self.skill = skill
        """The skill's folder in the copy."""
        self.root = repository_root(skill) or skill
        """What stands for the top of the repository."""
        self.lent: set[Path] = set()
        """The ignored files of the working tree that it has been given, where they lie in the copy."""
        self._suite = suite
        self._repository = repository
        self._fetch = fetch
        self._counterparts = self._find_counterparts()

    def layout(self, context: ContextChoice) -> Layout:
        """What is staged for this version, once it has been given the ignored files that it names."""
        while True:
            layout = layout_at(self.skill, self._suite, context, self._fetch)
            wanted = _ignored_among(self._named_by(layout), self._repository)
            if not self.add(wanted):
                return layout

    def add(self, paths: Iterable[Path]) -> bool:
        """Copies files and links from the working tree, unless the commit has its own. Says whether any was new."""
        added = False
        for path in paths:
            target = self._in_copy(path)
            # The commit may have a link to somewhere else in place of one of the folders on the way.
            if os.path.lexists(target) or not real(target).is_relative_to(self.root):
                continue
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError):
                continue  # Or a file.
            if path.is_symlink():
                # What the link leads to may be in git, and then this version gets its own.
                destination = self._in_copy(real(path))
                self._fetch([destination])
                target.symlink_to(destination)
            else:
                shutil.copy(path, target)
                self.lent.add(real(target))
            added = True
        return added

    def _named_by(self, layout: Layout) -> Iterator[Path]:
        """The files of the working tree that this version links to, or names in one of its plugins."""
        for target in layout.links.targets:
            place = self._in_working_tree(target)
            yield from self._files_at(place, limits.LINKED_BYTES)
        for copy in layout.plugins:
            today = PluginFolder(self._in_working_tree(copy.plugin.root))
            for place in strays_named_in(today, layout.own | copy.files):
                yield from self._files_at(place, limits.TREE_BYTES)

    def _files_at(self, place: Path, most_bytes: int) -> list[Path]:
        """The file at this place, or those in the folder. None if they could not be staged anyway."""
        with suppress(InputError, OSError):
            if is_withheld(place) or not real(place).is_relative_to(self._repository.root):
                return []
            files = [place]
            if place.is_dir():
                files = [place / name for name, _ in files_under(place, [self._repository.root], is_withheld)]
            if sum(file.stat().st_size for file in files) <= most_bytes:
                return files
        return []

    def _find_counterparts(self) -> dict[Path, Path]:
        """Folders of the working tree with their places in the copy, the innermost first. They may have been moved."""
        home = self._suite.skill.path
        counterparts = {home: self.skill}
        was_moved = home.relative_to(self._repository.root) != self.skill.relative_to(self.root)
        if was_moved:
            today = PluginFinder(lambda paths: None).of(home, expected=True)
            then = PluginFinder(self._fetch).of(self.skill, expected=True)
            if today and then:
                counterparts.setdefault(today.root, then.root)
        counterparts.setdefault(self._repository.root, self.root)
        return counterparts

    def _in_copy(self, path: Path) -> Path:
        return _relocated(path, list(self._counterparts.items()))

    def _in_working_tree(self, path: Path) -> Path:
        return _relocated(path, [(copy, original) for original, copy in self._counterparts.items()])


def _relocated(path: Path, moves: Sequence[tuple[Path, Path]]) -> Path:
    """Where a path comes to lie by the first of these moves of a folder that applies to it."""
    for source, destination in moves:
        if path.is_relative_to(source):
            return destination / path.relative_to(source)
    return path


@contextmanager
def exported_skill(suite: Suite, commit: str, ignored: Sequence[Path] | None = None) -> Iterator[Checkout | None]:
    """The skill in that commit, wherever it was then, or None if it was not there.

    The `ignored` files are added to it. By default, they are those of the skill alone.
    """
    repository = Repository.around(suite.skill.path)
    if not repository:
        yield None
        return
    for place in places_at(repository, suite.skill.path, commit):
        with repository.exported(commit, place) as (copy, fetch):
            found = is_plugin(copy) if suite.skill.is_plugin else (copy / SKILL_FILE).is_file()
            if found:
                checkout = Checkout(suite, repository, copy, fetch)
                checkout.add(todays_ignored_files(suite, "skill") if ignored is None else ignored)
                yield checkout
                return
    yield None
