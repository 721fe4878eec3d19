"""Reading the files of a layout, so that jobs can carry them."""

import json
import posixpath
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from skill_evals.context.layout import Layout
from skill_evals.context.plugin_files import PluginFiles
from skill_evals.errors import InputError
from skill_evals.suites.bundles import bundle, described_by, load_file, without_files
from skill_evals.suites.ignore_rules import IgnoreRules
from skill_evals.suites.paths import MANIFEST, SKILL_FILE, real, shown
from skill_evals_runner.job import Bundle, File, Plugin, Surroundings


class BundleLoader:
    """Reads each file once, so that the skills of one plugin share its content."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, Path, bool], File] = {}
        self._described_by = cache(described_by)

    def load(self, layout: Layout, name: str, ignored: Container[Path] | None = None) -> Bundle:
        """The skill, with all that is staged around it.

        `ignored` are the files that are kept out of git, for a copy that has no repository to ask.
        """
        if ignored is None:
            manifests = [real(copy.plugin.root / MANIFEST) for copy in layout.plugins]
            ignored = IgnoreRules(layout.skill).among([*layout.sources(), *filter(Path.is_file, manifests)])
        skill = without_files(name)
        if layout.own:
            skill = bundle(layout.skill, name=name, sources=layout.own, ignored=ignored)
        if not (layout.plugins or layout.links.files):
            return skill
        around = Surroundings(
            skill=skill.name if layout.own else "",
            plugins=tuple(self._plugin(copy, layout, ignored) for copy in layout.plugins),
            place=layout.place,
            linked=self._read(layout.links.files, ignored),
        )
        return skill.model_copy(update={"surroundings": around})

    def _plugin(self, copy: PluginFiles, layout: Layout, ignored: Container[Path]) -> Plugin:
        plugin = copy.plugin
        staged = {other.plugin.name for other in layout.plugins}
        # Claude Code refuses a plugin that lacks a dependency. A marketplace's entry may stand in for the manifest.
        manifest = {key: value for key, value in plugin.manifest.items() if key != "dependencies"}
        if dependencies := [name for name in plugin.dependencies() if name in staged]:
            manifest["dependencies"] = dependencies
        files = self._read({path: source for path, source in copy.files.items() if path != MANIFEST}, ignored)
        content = json.dumps(manifest, indent=2, default=str).encode()
        files += (File(path=MANIFEST, content=content, ignored=real(plugin.root / MANIFEST) in ignored),)
        skills = dict(self._other_skills(copy, files))
        return Plugin(name=plugin.name, files=files, skills=skills, options=plugin.options)

    def _read(self, sources: dict[str, Path], ignored: Container[Path]) -> tuple[File, ...]:
        files = []
        for path, source in sorted(sources.items()):
            key = path, source, source in ignored
            if key not in self._files:
                try:
                    self._files[key] = load_file(path, source, ignored=source in ignored)
                except OSError as error:
                    raise InputError(f"{shown(source)}: {error.strerror}") from error
            files.append(self._files[key])
        return tuple(files)

    def _other_skills(self, copy: PluginFiles, files: tuple[File, ...]) -> Iterator[tuple[str, Bundle]]:
        """What the SKILL.md of each skill in a plugin's copy says, by the skill's place."""
        contents = {file.path: file.content for file in files}
        for place in copy.plugin.skills:
            # One that cannot be read is its own suite's concern.
            with suppress(InputError, KeyError):
                text = contents[posixpath.normpath(f"{place}/{SKILL_FILE}")]
                yield place, self._described_by(text, (copy.plugin.root / place).name)
