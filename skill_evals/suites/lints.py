"""What is worth a word before any money is spent. Only what prevents a measurement is an error."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from skill_evals.errors import InputError
from skill_evals.suites import sensitive
from skill_evals.suites.bundles import skill_files
from skill_evals.suites.commands import ProjectPaths
from skill_evals.suites.finding.discovery import folders_above, suite_folder
from skill_evals.suites.frontmatter import SkillText, switch
from skill_evals.suites.model import Query, Skill, Suite
from skill_evals.suites.parsing.entries import ProblemLog, brief, nearest, quoted
from skill_evals.suites.parsing.readers import is_suite
from skill_evals.suites.paths import SKILL_FILE, SUITE_FOLDER, is_plugin, shown
from skill_evals_runner.data import first_few

_SPECIFIED = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_AGENTS_OWN = ("argument-hint", "disable-model-invocation", "user-invocable", "when_to_use")
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_LISTING_CUT = 1536
_BODY_LINES = 500
_DRAFT = "written by a model or taken from a conversation, and not yet reviewed; remove `draft` once you have read it"
_CODE = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_LINK = re.compile(r"\]\((?:<([^<>\n]{1,500})>|([^()\s]{1,500}))(?: +\"[^\"\n]{0,500}\")?\)")
_NOT_A_FILE = re.compile(r"^[A-Za-z][\w+.-]*:|^[/#~]|[{}$*<>\0]|^[^./]*$|^\.+$")
_COMMENT_IN_DESCRIPTION = re.compile(r"^description:[ \t]+[^\s\"'>|#][^\r\n]*?[ \t](#\S[^\r\n]*)", re.MULTILINE)


def lint_skill(skill: Skill, text: SkillText, log: ProblemLog) -> None:
    if not text.header and not text.body.strip():
        log.error("is empty")
        return
    if text.flaw:
        log.warn(f"{text.flaw}; some agents will not load it")
    if text.header:
        _lint_specification(skill, text, log)
    listed = len(" - ".join(filter(None, [skill.description, text.text("when_to_use")])))
    if listed > _LISTING_CUT:
        log.warn(f"Claude Code cuts the description (with `when_to_use`) at {_LISTING_CUT:,} of {listed:,} characters")
    if (comment := _COMMENT_IN_DESCRIPTION.search(text.header)) and comment[1].strip() not in skill.description:
        log.warn(f"YAML takes {brief(comment[1])} for a comment, and the description ends before it; add quotes")
    if not skill.body.strip():
        log.warn("has no instructions below the frontmatter")
    elif (lines := skill.body.count("\n")) > _BODY_LINES:
        log.warn(f"has {lines:,} lines; the specification advises at most {_BODY_LINES}, with the rest in references")
    _lint_links(skill, log)


def _lint_specification(skill: Skill, text: SkillText, log: ProblemLog) -> None:
    name = text.text("name")
    if not name:
        log.warn(f"has no `name`, so the folder's is used: {skill.name}")
    elif name != name.lower() or not re.fullmatch(r"[^\W_]+(-[^\W_]+)*", name):
        log.warn(f"the name {brief(name)} should be lower-case letters and digits, joined by single hyphens")
    elif name != skill.path.name and not os.path.lexists(skill.path / ".git"):
        log.warn(f"the name {brief(name)} differs from the folder's, {brief(skill.path.name)}")
    if not skill.description:
        log.warn("has no `description`, which is what an agent chooses a skill by")
    for key, longest in _LONGEST.items():
        if len(text.text(key)) > longest:
            log.warn(f"`{key}` has {len(text.text(key)):,} characters; the specification allows {longest:,}")
    metadata = text.fields.get("metadata") or {}
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        log.warn("the specification allows only text values in `metadata`")
    extra = []
    for key in (key for key in text.fields if key not in _SPECIFIED):
        if key not in _AGENTS_OWN and (close := nearest(key.lower(), _SPECIFIED + _AGENTS_OWN)):
            log.warn(f"{quoted([key])} is not a key that agents read; did you mean `{close}`?")
        else:
            extra.append(key)
    if extra:
        log.warn(f"frontmatter outside the specification, which some agents ignore or refuse: {quoted(extra)}")


def _lint_links(skill: Skill, log: ProblemLog) -> None:
    links = (bracketed or bare for bracketed, bare in _LINK.findall(_CODE.sub("", skill.body)))
    targets = dict.fromkeys(unquote(re.split(r"[#?]", link)[0]) for link in links)
    broken, unstaged = [], []
    for link in (link for link in targets if not _NOT_A_FILE.search(link)):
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
    first = seen.setdefault(" ".join([*query.text.casefold().split(), *query.inputs]), query)
    if first.should_trigger != query.should_trigger:
        log.warn(f"{brief(query.text)} also appears with the opposite label, so one of the two must miss")
    elif first.split != query.split:
        log.warn(f"{brief(query.text)} also appears in another split, so it is not really held out")
    elif first is not query:
        log.warn(f"{brief(query.text)} appears more than once, and counts each time")
    if query.draft:
        log.warn(_DRAFT)
    sensitive.lint_inputs([query.text], query.fixtures, log)


def lint_suite(suite: Suite, log: ProblemLog) -> None:
    try:
        staged = [SKILL_FILE] if suite.skill.is_plugin else skill_files(suite.skill.path, suite.private)
        if SKILL_FILE not in staged and suite.skill.body:
            log.error("is a link to a file that is kept from agents")
    except (InputError, OSError) as error:
        log.in_file(suite.skill.path).error(str(error))
    for case in suite.cases:
        case_log = log.in_file(suite.evals_file or suite.folder).at(f"case {str(case.id)[:80]}", case.key)
        sensitive.lint_inputs([case.prompt, *case.follow_ups], case.fixtures, case_log)
        if case.needs.commands or case.needs.mcp_config:
            paths = ProjectPaths(suite, [fixture.path for fixture in case.fixtures])
            paths.resolved(case.needs)
            for script in paths.missing:
                case_log.warn(f"a command or server runs {script}, which is in neither the project nor `files`")
        if case.draft:
            case_log.warn(_DRAFT)
    readable = not any(severity == "error" for severity, *_ in log.findings)
    if suite.evals_file and not suite.written.cases and suite.evals_file not in suite.query_files and readable:
        log.in_file(suite.evals_file).warn("has no cases")
    if not suite.written.queries and suite.query_files and readable:
        log.in_file(suite.query_files[0]).warn("has no queries")
    _lint_triggers(suite, log)


def lint_coverage(suite: Suite, of_other_runners: Mapping[Path, str], log: ProblemLog) -> None:
    first = {runner: path for path, runner in sorted(of_other_runners.items(), reverse=True)}
    for runner, path in first.items():
        log.in_file(path).warn(f"is a suite for {runner}, which skill-lift does not read")
    if suite.evals_file or suite.query_files or any("several suites" in finding[3] for finding in log.findings):
        return
    above = list(folders_above(suite.skill))
    shared = (place for folder in above for place in (suite_folder(folder), suite_folder(folder) / "evals.json"))
    found = next((place for place in shared if place.exists() and is_suite(place)), None)
    if found and any(is_plugin(folder) and folder in found.parents for folder in above):
        return  # The plugin is measured as a whole.
    start = "`skill-lift init` starts a suite"
    if found and found.is_dir():
        start = f"if the cases in {shown(found)} are for it, name that folder with --evals"
    elif promptfoo := next((path for folder in above for path in folder.glob("promptfooconfig.*")), None):
        start = f"{shown(promptfoo)} is for promptfoo, and is not read; {start}"
    log.warn(f"has no cases and no trigger queries; {start}")


def _lint_triggers(suite: Suite, log: ProblemLog) -> None:
    labels = {query.should_trigger for query in suite.queries}
    if len(labels) == 1:
        should, loads = ("should not", "always") if True in labels else ("should", "never")
        message = f"has no query that {should} trigger, so a skill that {loads} loads scores 100%"
        log.in_file(suite.query_files[0]).warn(message)
    if True in labels or any(case.should_trigger for case in suite.cases):
        if switch(suite.skill.frontmatter, "disable-model-invocation", False):
            log.warn("`disable-model-invocation` keeps the agent from choosing this skill, so no query can trigger it")
        elif suite.skill.frontmatter.get("paths"):
            log.warn("`paths` hides this skill until the agent touches a matching file, so queries may not trigger it")
