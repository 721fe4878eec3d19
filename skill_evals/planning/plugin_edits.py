"""Which of the files that can reach a skill's runs differ between its plugin in a commit and its plugin today."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from skill_evals.context.layout import Layout, LayoutReader, context_asked
from skill_evals.context.loading import BundleLoader
from skill_evals.context.plugins import MARKETPLACE, METADATA, Fetch
from skill_evals.context.reach import Reach
from skill_evals.git import Repository
from skill_evals.planning.checkout import private_at
from skill_evals.planning.skill import SkillUnderTest
from skill_evals.settings import ContextChoice
from skill_evals.suites.paths import MANIFEST, real


class PluginEdits:
    """Compares many skills with one commit, which it checks out and reads once. `cleanup` removes that copy.

    Both sides are read, since a part that was deleted or renamed is named only in the commit.
    """

    def __init__(self, repository: Repository, commit: str, cleanup: ExitStack) -> None:
        self._repository = repository
        self._commit = commit
        self._cleanup = cleanup
        self._loader = BundleLoader()

    def of(self, skill: SkillUnderTest, context: ContextChoice, *, with_descriptions: bool) -> set[Path]:
        """The files that differ, by their places in the working tree."""
        layout = self._layout_then(skill, context)
        reach = None
        if layout.plugins:
            reach = Reach.of(self._loader.load(layout, skill.bundle.name, ignored=()), skill.suite)
        tree, _ = self._export
        then = _by_place(reach, layout, tree, with_descriptions)
        now = _by_place(skill.reach, skill.layout, self._repository.root, with_descriptions)
        edited = {self._repository.root / place for place in then | now if then.get(place) != now.get(place)}

        for plugin in (copy.plugin for copy in skill.layout.plugins):
            if plugin.marketplace and plugin.root / MANIFEST in edited:  # The staged manifest has its entry in it.
                edited.add(plugin.marketplace / MARKETPLACE)
        return edited

    def _layout_then(self, skill: SkillUnderTest, context: ContextChoice) -> Layout:
        _, fetch = self._export
        suite = skill.suite
        place = self._in_copy(suite.skill.path)
        fetch([place, *(self._in_copy(copy.plugin.root) for copy in skill.layout.plugins)])
        context = "plugin" if skill.layout.plugins else context_asked(suite, context)
        return self._layouts.read(real(place), suite.skill.name, private_at(place, suite), context)

    def _in_copy(self, path: Path) -> Path:
        tree, _ = self._export
        return tree / path.relative_to(self._repository.root)

    @cached_property
    def _export(self) -> tuple[Path, Fetch]:
        """The top of the copy, and the function that adds paths to it."""
        exported = self._repository.exported(self._commit, self._repository.root / METADATA)
        metadata, fetch = self._cleanup.enter_context(exported)
        return metadata.parent, fetch

    @cached_property
    def _layouts(self) -> LayoutReader:
        _, fetch = self._export
        return LayoutReader(fetch)


def _by_place(reach: Reach | None, layout: Layout, top: Path, with_descriptions: bool) -> dict[Path, object]:
    """What counts of each of the plugins' files, by its path from the `top` of the repository."""
    if reach is None:
        return {}
    counted: dict[str, object] = dict(reach.descriptions) if with_descriptions else {}
    counted |= {path: (file.content, file.executable) for path, file in reach.files.items()}
    roots = {copy.plugin.name: copy.plugin.root.relative_to(top) for copy in layout.plugins}
    by_place = {}
    for path, value in counted.items():
        plugin, _, inside = path.partition("/")
        if plugin in roots:
            by_place[roots[plugin] / inside] = value
    return by_place
