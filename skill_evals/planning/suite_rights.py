"""What a suite's own code may read: the skill, its suite and its repository, less the results and the secrets.

A draft's code has those rights and never more, whatever the settings are.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from skill_evals.errors import InputError
from skill_evals.git import Repository
from skill_evals.settings import Settings
from skill_evals.suites.bundles import is_secret
from skill_evals.suites.model import Case, Query, Suite
from skill_evals.suites.paths import GENERATED, MANIFEST, SUITE_FOLDER, project_root, real, within
from skill_evals.suites.query_needs import needs_of_query
from skill_evals_runner.job import Needs, SuiteRights
from skill_evals_runner.simulation.model import Mocks

_BUILT_FOLDERS = GENERATED | {
    "bin", "build", "_build", "dist", "out", "target", "lib", "obj", "generated", "vendor", "_site", "coverage",
    ".next", ".nuxt", ".output",
}  # fmt: skip
_BUILT_SUFFIXES = {".a", ".class", ".dll", ".dylib", ".egg-info", ".jar", ".node", ".o", ".pyc", ".so", ".wasm"}
_LOGIN = re.compile(r"(?<=://)[^/\s@]+@|^\s*(?:extraheader|helper|\w*password|\w*token)\s*=.*", re.I | re.MULTILINE)
"""What a repository's git settings may hold of a login. GitHub's checkout action leaves its token there."""
_MAX_HIDDEN = 200
"""Each is a mount, and bubblewrap slows down with their number."""


def suite_rights(suite: Suite, settings: Settings, results: Path) -> SuiteRights:
    """The rights of the code that the suite brings with it. `results` is the skill's folder in its workspace."""
    is_all_trusted = settings.trust_suite and not any(map(has_drafted_code, suite.cases))
    if is_all_trusted or not brings_code(suite, suite.cases):
        return SuiteRights(trusted=settings.trust_suite)
    own = [real(suite.skill.path)]
    if suite.evals_file:
        own.append(real(suite.evals_file))
    tests = [real(suite.folder)] if not within(own[0], [real(suite.folder)]) else []
    own += filter(_is_narrow, tests)
    roots = list(dict.fromkeys(filter(_is_narrow, map(_project_of, own))))
    readable = [*own, *roots]
    secrets = list(_named_as_secrets([own[0], *roots]))
    replaced: dict[str, str] = {}
    for root in roots:
        if os.path.lexists(root / ".git"):
            repository = Repository(root)
            secrets += _kept_out_of_git(repository, own)
            folder = repository.common_folder()
            readable.append(folder)
            replaced |= _without_logins(folder)
    made_for_tests = [own[0] / SUITE_FOLDER, *tests]
    hidden = _few([path for path in secrets if not (path.is_symlink() or within(path, made_for_tests))])
    workspace = real(results).parent
    hidden.append(real(results) if within(own[0], [workspace]) else workspace)
    return SuiteRights(
        trusted=settings.trust_suite,
        readable=tuple(map(str, dict.fromkeys(readable))),
        hidden=tuple(str(path) for path in hidden if path not in own),
        replaced={path: text for path, text in replaced.items() if not within(Path(path), hidden)},
    )


def hiding(rights: SuiteRights, paths: Iterable[Path]) -> SuiteRights:
    """The same rights, without these files."""
    return rights.model_copy(update={"hidden": (*rights.hidden, *map(str, _few(list(paths))))})


def brings_code(suite: Suite, cases: Iterable[Case]) -> bool:
    """Whether these cases, or the suite's queries, run a command or a server of the suite's."""
    return _starts_programs(suite.needs) or any(map(_runs_code, cases))


def has_drafted_code(case: Case) -> bool:
    """Whether it is a draft with code or mocks. The suite's own count too, since `setup` may run a drafted file."""
    return case.draft and (_runs_code(case) or case.needs.mocks != Mocks())


def drafts_behind(item: Case | Query, suite: Suite) -> list[Case]:
    """The drafts whose code or mocks a run of this case or query would have. A query borrows the cases' mocks."""
    if isinstance(item, Case):
        return [item] if has_drafted_code(item) else []
    lenders = [case for case in suite.cases if case.draft and case.needs.mocks != suite.needs.mocks]
    if not lenders:
        return []
    approved = suite.model_copy(update={"cases": tuple(case for case in suite.cases if not case.draft)})
    return lenders if needs_of_query(item, suite) != needs_of_query(item, approved) else []


def _runs_code(case: Case) -> bool:
    has_scripts = any(check.commands for check in case.checks)
    return has_scripts or _starts_programs(case.needs) or bool(case.solution and case.solution.command)


def _starts_programs(needs: Needs) -> bool:
    return bool(needs.commands or needs.mcp_config)


def _project_of(path: Path) -> Path:
    """The repository around a path. Outside one, the folder of the settings file or of the plugin, or the path."""
    plugins = (folder for folder in path.parents if os.path.lexists(folder / MANIFEST))
    return project_root(path) or next(plugins, path)


def _is_narrow(folder: Path) -> bool:
    """Whether a folder can be opened without the whole home folder, which some people keep in git."""
    return not within(real(Path.home()), [folder])


def _named_as_secrets(folders: Iterable[Path]) -> Iterator[Path]:
    """The files such as `.env` at the top of these folders. No run is given those, whatever git knows of them."""
    for folder in folders:
        with suppress(OSError):
            yield from filter(is_secret, sorted(folder.iterdir()))


def _kept_out_of_git(repository: Repository, own: list[Path]) -> Iterator[Path]:
    """What git ignores outside the skill and its suite. Dependencies and builds stay, since scripts run those."""
    try:
        ignored = repository.untracked(repository.root, ignored=True)
    except InputError:  # Without git, there is no telling which of the repository's files are private.
        ignored = [repository.root]
    shown = set(own)
    for path in sorted(ignored):  # Git may list both a folder and what is in it.
        if path.name in _BUILT_FOLDERS or path.suffix in _BUILT_SUFFIXES or os.path.lexists(path / "pyvenv.cfg"):
            shown.add(path)
        elif shown.isdisjoint((path, *path.parents)):
            yield path
    with suppress(InputError):
        for submodule in repository.submodules(repository.root):
            if os.path.lexists(submodule / ".git"):
                yield from _kept_out_of_git(Repository(submodule), own)


def _few(paths: list[Path]) -> list[Path]:
    """The paths to hide. If they are too many, the folders that hold most of them are hidden whole."""
    paths = list(dict.fromkeys(paths))
    while len(paths) > _MAX_HIDDEN:
        [(fullest, _)] = Counter(path.parent for path in paths).most_common(1)
        paths = [fullest, *(path for path in paths if not within(path, [fullest]))]
    return paths


def _without_logins(git_folder: Path) -> dict[str, str]:
    """Those settings files of a repository and its submodules that hold a login, each with its text without that."""
    cleaned = {}
    for file in (git_folder / "config", *git_folder.glob("modules/*/config")):
        with suppress(OSError):
            text = file.read_text(encoding="utf-8", errors="replace")
            if _LOGIN.search(text):
                cleaned[str(file)] = _LOGIN.sub("", text)
    return cleaned
