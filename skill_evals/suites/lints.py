"""What is worth a word before any money is spent. Only what prevents a measurement is an error."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from skill_evals.errors import InputError
from skill_evals.suites import sensitive
from skill_evals.suites.bundles import skill_files
from skill_evals.suites.commands import ProjectPaths
from skill_evals.suites.finding.discovery import folders_above
from skill_evals.suites.finding.other_runners import runner_of
from skill_evals.suites.finding.ownership import SuiteFinder
from skill_evals.suites.frontmatter import SkillText, switch
from skill_evals.suites.model import Case, Query, Skill, Suite
from skill_evals.suites.parsing.entries import nearest, quoted
from skill_evals.suites.parsing.problems import NO_TESTS, SEVERAL_SUITES, ProblemLog
from skill_evals.suites.paths import SKILL_FILE, SUITE_FOLDER, is_plugin, shown
from skill_evals.suites.solution_files import lint_solution
from skill_evals.wording import brief
from skill_evals_runner.data import first_few

_SPECIFIED = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_AGENTS_OWN = ("argument-hint", "disable-model-invocation", "user-invocable", "when_to_use")
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_LISTING_CUT = 1536
_BODY_LINES = 500
_DRAFT = "written by a model or taken from a conversation, and not yet reviewed; read it, then run `skill-lift approve`"
_CODE = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_LINK = re.compile(r"\]\((?:<([^<>\n]{1,500})>|([^()\s]{1,500}))(?: +\"[^\"\n]{0,500}\")?\)")
_NOT_A_FILE = re.compile(r"^[A-Za-z][\w+.-]*:|^[/#~]|[{}$*<>\0]|^[^./]*$|^\.+$")
_COMMENT_IN_DESCRIPTION = re.compile(r"^description:[ \t]+[^\s\"'>|#][^\r\n]*?[ \t](#\S[^\r\n]*)", re.MULTILINE)


def lint_skill(skill: Skill, text: SkillText, log: ProblemLog) -> None:
    """Reports what in a SKILL.md departs from the specification, or is likely a mistake."""
    if not text.header and not text.body.strip():
        log.error("is empty")
        return
    if text.flaw:
        log.warn(f"{text.flaw.message}; some agents will not load it")
    if text.header:
        _lint_specification(skill, text, log)
    _lint_description(skill, text, log)
    lines = skill.body.count("\n")
    if not skill.body.strip():
        log.warn("has no instructions below the frontmatter")
    elif lines > _BODY_LINES:
        log.warn(f"has {lines:,} lines; the specification advises at most {_BODY_LINES}, with the rest in references")
    _lint_links(skill, log)


def _lint_description(skill: Skill, text: SkillText, log: ProblemLog) -> None:
    listed = len(" - ".join(filter(None, [skill.description, text.text("when_to_use")])))
    if listed > _LISTING_CUT:
        log.warn(f"Claude Code cuts the description (with `when_to_use`) at {_LISTING_CUT:,} of {listed:,} characters")
    comment = _COMMENT_IN_DESCRIPTION.search(text.header)
    if comment and comment[1].strip() not in skill.description:
        log.warn(f"YAML takes {brief(comment[1])} for a comment, and the description ends before it; add quotes")


def _lint_specification(skill: Skill, text: SkillText, log: ProblemLog) -> None:
    _lint_name(skill, text.text("name"), log)
    if not skill.description:
        log.warn("has no `description`, which is what an agent chooses a skill by")
    for key, longest in _LONGEST.items():
        if len(text.text(key)) > longest:
            log.warn(f"`{key}` has {len(text.text(key)):,} characters; the specification allows {longest:,}")
    metadata = text.fields.get("metadata") or {}
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        log.warn("the specification allows only text values in `metadata`")
    _lint_unspecified_keys(text, log)


def _lint_name(skill: Skill, name: str, log: ProblemLog) -> None:
    if not name:
        log.warn(f"has no `name`, so the folder's is used: {skill.name}")
    elif name != name.lower() or not re.fullmatch(r"[^\W_]+(-[^\W_]+)*", name):
        log.warn(f"the name {brief(name)} should be lower-case letters and digits, joined by single hyphens")
    elif name != skill.path.name and not os.path.lexists(skill.path / ".git"):
        log.warn(f"the name {brief(name)} differs from the folder's, {brief(skill.path.name)}")


def _lint_unspecified_keys(text: SkillText, log: ProblemLog) -> None:
    extra = []
    for key in text.fields:
        if key in _SPECIFIED:
            continue
        close = None if key in _AGENTS_OWN else nearest(key.lower(), _SPECIFIED + _AGENTS_OWN)
        if close:
            log.warn(f"{quoted([key])} is not a key that agents read; did you mean `{close}`?")
        else:
            extra.append(key)
    if extra:
        log.warn(f"frontmatter outside the specification, which some agents ignore or refuse: {quoted(extra)}")


def _lint_links(skill: Skill, log: ProblemLog) -> None:
    links = (bracketed or bare for bracketed, bare in _LINK.findall(_CODE.sub("", skill.body)))
    targets = dict.fromkeys(unquote(re.split(r"[#?]", link)[0]) for link in links)
    broken = []
    unstaged = []
    for link in targets:
        if _NOT_A_FILE.search(link):
            continue
        path = skill.path / link
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            broken.append(link)
        elif os.path.normpath(link).split(os.sep)[0] == SUITE_FOLDER:  # noqa: PTH206
            unstaged.append(link)
    if broken:
        log.warn(f"links to files that do not exist: {first_few(broken)}")
    if unstaged:
        log.warn(f"links to files in {SUITE_FOLDER}/, which a run will not have: {first_few(unstaged)}")


def lint_query(query: Query, seen: dict[str, Query], log: ProblemLog) -> None:
    """Reports what is wrong with one query. `seen` holds those before it, and it is added to them."""
    first = seen.setdefault(" ".join([*query.text.casefold().split(), *query.inputs]), query)
    if first.should_trigger != query.should_trigger:
        log.warn(
            f"{brief(query.text)} also appears with the opposite label, so one of the two must miss", "both labels"
        )
    elif first.split != query.split:
        log.warn(f"{brief(query.text)} also appears in another split, so it is not really held out", "both splits")
    elif first is not query:
        log.warn(f"{brief(query.text)} appears more than once, and counts each time", "repeated query")
    if query.draft:
        log.warn(_DRAFT)
    sensitive.lint_inputs([query.text], query.fixtures, log)


def lint_suite(suite: Suite, log: ProblemLog) -> None:
    """Reports what shows only once the skill and all its tests have been read."""
    _lint_staging(suite, log)
    for case in suite.cases:
        _lint_case(case, suite, log.in_file(suite.evals_file or suite.folder).at("case", case.id, case.key))
    if not log.has_errors():  # A file that could not be read is not an empty one.
        if suite.evals_file and not suite.written.cases and suite.evals_file not in suite.query_files:
            log.in_file(suite.evals_file).warn("has no cases")
        if suite.query_files and not suite.written.queries:
            log.in_file(suite.query_files[0]).warn("has no queries")
    _lint_triggers(suite, log)


def _lint_staging(suite: Suite, log: ProblemLog) -> None:
    if suite.skill.is_plugin:
        return
    try:
        staged = skill_files(suite.skill.path, suite.private)
    except (InputError, OSError) as error:
        log.in_file(suite.skill.path).error(str(error))
        return
    if SKILL_FILE not in staged and suite.skill.body:
        log.error("is a link to a file that is kept from agents")


def _lint_case(case: Case, suite: Suite, log: ProblemLog) -> None:
    sensitive.lint_inputs([case.prompt, *case.follow_ups], case.fixtures, log)
    if case.needs.commands or case.needs.mcp_config:
        paths = ProjectPaths(suite, [fixture.path for fixture in case.fixtures])
        paths.resolved(case.needs)
        for script in paths.missing:
            log.warn(f"a command or server runs {script}, which is in neither the project nor `files`")
    lint_solution(suite, case, log)
    if case.draft:
        log.warn(_DRAFT)


def lint_coverage(suite: Suite, unread: Iterable[Path], finder: SuiteFinder, log: ProblemLog) -> None:
    """Names one suite of each other runner, since none is read, and warns of a skill that has no tests."""
    first: dict[str, Path] = {}
    for path in sorted(unread, reverse=True):
        if runner := runner_of(path):
            first[runner] = path
    for runner, path in first.items():
        log.in_file(path).warn(f"is a suite for {runner}, which skill-lift does not read")
    if suite.evals_file or suite.query_files or log.has(SEVERAL_SUITES):
        return
    above = list(folders_above(suite.skill))
    shared = finder.shared_suite(suite.skill)
    if suite.measured_plugin or (shared and any(is_plugin(folder) and folder in shared.parents for folder in above)):
        return  # The plugin is measured as a whole.
    log.warn(f"has no cases and no trigger queries; {_how_to_start(shared, above)}", NO_TESTS)


def _how_to_start(shared: Path | None, above: list[Path]) -> str:
    if shared and shared.is_dir():
        return f"if the cases in {shown(shared)} are for it, name that folder with --evals"
    start = "`skill-lift init` starts a suite"
    for folder in above:
        for promptfoo in folder.glob("promptfooconfig.*"):
            return f"{shown(promptfoo)} is for promptfoo, and is not read; {start}"
    return start


def _lint_triggers(suite: Suite, log: ProblemLog) -> None:
    labels = {query.should_trigger for query in suite.queries}
    if labels == {True}:
        message = "has no query that should not trigger, so a skill that always loads scores 100%"
        log.in_file(suite.query_files[0]).warn(message)
    elif labels == {False}:
        message = "has no query that should trigger, so a skill that never loads scores 100%"
        log.in_file(suite.query_files[0]).warn(message)
    if True in labels or any(case.should_trigger for case in suite.cases):
        if switch(suite.skill.frontmatter, "disable-model-invocation", False):
            log.warn("`disable-model-invocation` keeps the agent from choosing this skill, so no query can trigger it")
        elif suite.skill.frontmatter.get("paths"):
            log.warn("`paths` hides this skill until the agent touches a matching file, so queries may not trigger it")
