"""Whether the sandbox is why a suite's own code failed. That is no fault of the skill's, so it is never a grade."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from skill_evals_runner.confinement.bubblewrap import SCRIPTS, lies_in
from skill_evals_runner.confinement.lookups import Lookup, ScriptLookups, needed_part, spells_out
from skill_evals_runner.confinement.sandbox import Sandbox
from skill_evals_runner.data import first_few
from skill_evals_runner.processes.environment import child_environment
from skill_evals_runner.shell import read_commands
from skill_evals_runner.staging import machine

REMEDY = "--trust-suite runs it outside the sandbox."
NO_FILE = "No such file"
_MOVE = "Have `setup` make it there."

_CANNOT_WRITE = re.compile(r"[]:(] ?read-only file system|\(os error 30\)|readonly database|\bEROFS\b", re.IGNORECASE)
_CANNOT_READ = re.compile(
    r"no such|not found|denied|can(?:no|')t|could ?n[o']t|unable|failed to|missing|not exist|nonexistent|not an? "
    r"|not appear|\bENOENT\b|\bEACCES\b",
    re.IGNORECASE,
)
_WRITTEN = (
    re.compile(r"""(?<!\w)['"‘](.+?)['"’]"""),
    re.compile(r"cannot create (.+?): "),
    re.compile(r"([^\s:][^:]*): Read-only"),
)
"""How programs name the path, with the surest way first."""
_NO_MODULE = re.compile(r"No module named '?(\w+)")
_PATH = re.compile(r"""(?=(?<![\w.~/-])((?:~|[\w.-]*)/[^'"`‘’:\n]+))""")
_LOOKED_UP = re.compile(
    r"""(?:\s-[defrsxS]|\b(?:cat|cd|ls|source|stat|cmp|diff)(?: -\w+)*|<"""
    r"""|\b(?:exists|existsSync|isfile|isdir|expanduser|open|Path)\()\s*["']?(~?/[^'"`;|&\n]+)"""
)
"""A path that code reads or tests, often in silence. One that it only searches for, as `grep` may, is not."""
_SSH = re.compile(r"Permission denied \(publickey|Host key verification failed")
_REFUSED = re.compile(r"(?<![\w.:])403(?![\w.])|forbidden|proxy|tunnel|fetch failed", re.IGNORECASE)
_SCRATCH_FOLDERS = (Path("/tmp"), Path("/var/tmp"))
"""Scripts work in these, and their tools list them. Other programs' files are always there, and are not missed."""
_MAX_LINE_CHARS = 1000
_MAX_PATHS = 200
_MAX_SCRIPT_BYTES = 2**20


@dataclass(frozen=True)
class GradedRun:
    """What is known of the run that a script check grades."""

    words: Callable[[], str] = str
    """Gives what the run wrote that the script may run or print."""
    prepared: Sequence[str] = ()
    """The files that its `setup` left outside its folder."""


def hindrance(
    sandbox: Sandbox, variables: Mapping[str, str], command: str, printed: str, run: GradedRun | None = None
) -> str | None:
    """What the sandbox kept a failed command from doing, with the remedy. None if nothing points to the sandbox.

    It is for a command that is not traced, so it goes by the command's text as well as by what that printed.
    """
    run = run or GradedRun()
    if cause := printed_hindrance(sandbox, variables, printed, run):
        return cause
    looked_up = _paths(_looked_up(command, sandbox, variables), sandbox)
    return next(filter(None, map(_withholding(sandbox, variables, run), looked_up)), None)


def printed_hindrance(
    sandbox: Sandbox, variables: Mapping[str, str], printed: str, run: GradedRun, *, absolute_only: bool = False
) -> str | None:
    """What a failed command complained of that the sandbox kept from it.

    A path that the graded `run` brought up points to the run. Otherwise an agent that went for the user's keys would
    be excused by the very check that caught it. `absolute_only` is for a command that will be traced: it may have
    changed its folder, and only the trace shows where a relative path led.
    """
    # A tool that cannot write its cache warns of that and goes on, as pytest does.
    lines = [line[:_MAX_LINE_CHARS] for line in printed.splitlines() if "warning" not in line.lower()]
    why_withheld = _withholding(sandbox, variables, run)
    if sandbox.confined:
        for line in filter(_CANNOT_WRITE.search, lines):
            path = _written(line, sandbox)
            if not (spells_out(run.words(), path) or line.strip() in run.words()):
                return _cannot_write(path)
    named = [text for text in _complained_of(lines) if text.startswith(("/", "~/")) or not absolute_only]
    for path in _paths(named, sandbox):
        cause = why_withheld(path)
        if cause and not (os.path.lexists(path) and spells_out(run.words(), path)):
            return cause
    return None


def traced_hindrance(
    sandbox: Sandbox, variables: Mapping[str, str], command: str, lookups: Sequence[Lookup], run: GradedRun
) -> str | None:
    """What a failed script check was seen to look for, write or list that the sandbox kept from it."""
    why_withheld = _withholding(sandbox, variables, run)
    trace = ScriptLookups(lookups, command, sandbox, run.words)
    for path in trace.sought(lambda path: bool(why_withheld(path))):
        return why_withheld(path)
    for path in trace.refused():
        return _cannot_write(path)
    for folder in dict.fromkeys(trace.listed()):
        if folder in _SCRATCH_FOLDERS:
            for path in _prepared(sandbox, variables, run):
                if folder in path.parents and (cause := why_withheld(path)):
                    return cause
        elif any(map(why_withheld, _entries(folder))):
            return f"The sandbox hides files in {_shown(folder)} from it. {REMEDY}"
    return None


def _cannot_write(path: Path) -> str:
    return f"The sandbox keeps it from writing to {_shown(path)}. {REMEDY}"


def _entries(folder: Path) -> list[Path]:
    try:
        return list(islice(folder.iterdir(), _MAX_PATHS))
    except OSError:
        return []


def _prepared(sandbox: Sandbox, variables: Mapping[str, str], run: GradedRun) -> list[Path]:
    return _paths((machine.expand(name, variables) for name in run.prepared), sandbox)


def _withholding(sandbox: Sandbox, variables: Mapping[str, str], run: GradedRun) -> Callable[[Path], str | None]:
    """A function that tells why a command did not get a path which the user or the run had, with the remedy."""
    made_by_setup = {place for file in _prepared(sandbox, variables, run) for place in (file, *file.parents)}

    @cache
    def why_withheld(path: Path) -> str | None:
        if path in made_by_setup and not os.path.lexists(path):
            return f"`setup` made {_shown(path)} for the run, and a script check gets only the run's folder. {_MOVE}"
        if sandbox.hides(path, variables):
            return f"The sandbox hides {_shown(path)} from it. {REMEDY}"
        return None

    return why_withheld


def hindrance_of_pass(sandbox: Sandbox, variables: Mapping[str, str], source: str, stderr: str) -> str | None:
    """The hidden file without which a script check passed, as `! grep -f ~/names.txt` does. It proves nothing then."""
    lines = [line[:_MAX_LINE_CHARS] for line in stderr.splitlines() if NO_FILE in line]
    for path in _paths(_complained_of(lines), sandbox):
        if spells_out(source, path) and sandbox.hides(path, variables):
            return f"The script passed without {_shown(path)}, which the sandbox hides from it. {REMEDY}"
    return None


def mock_hindrance(unanswered: Mapping[tuple[str, ...], str], source: str) -> str | None:
    """The rule that a script check lacks for a call of its own. A call by the agent's work is the agent's."""
    for call, rule in unanswered.items():
        if all(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", source) for word in call):
            return f"The script ran `{' '.join(call)}`, which is mocked, and no rule answers it. Add one: {rule}"
    return None


def network_hindrance(blocked: Collection[str], printed: str) -> str | None:
    """The hosts that `network` kept a failed command from, unless it went on to fail for another reason.

    Many tools look for an update as they start, and do without one.
    """
    names_a_host = any(host.partition(":")[0] in printed for host in blocked)
    if blocked and (names_a_host or not printed.strip() or _REFUSED.search(printed)):
        return f"The case's `network` blocked {first_few(blocked, 10)}. {REMEDY}"
    return None


def _written(line: str, sandbox: Sandbox) -> Path:
    """The path that a line says could not be written. If it names none, the folder in which the command began."""
    for pattern in _WRITTEN:
        if match := pattern.search(line):
            return _absolute(match[1], sandbox)
    return sandbox.cwd


def _paths(written: Iterable[str], sandbox: Sandbox) -> list[Path]:
    return [_absolute(text, sandbox) for text in islice(dict.fromkeys(written), _MAX_PATHS)]


def _complained_of(lines: list[str]) -> Iterator[str]:
    for line in lines:
        if _SSH.search(line):
            yield "~/.ssh"
        if missing := _NO_MODULE.search(line):
            yield from _where_the_user_has(missing[1])
        if _CANNOT_READ.search(line):
            for text in _PATH.findall(line.replace("://", ": ")):
                yield from _readings(text)


def _looked_up(command: str, sandbox: Sandbox, variables: Mapping[str, str]) -> Iterator[str]:
    """The paths that the command and its scripts read or test."""
    for code in (command, *_scripts(command, sandbox, variables)):
        needed = needed_part(code)
        for text in _LOOKED_UP.findall(machine.expand(needed, variables).replace('"/', "/")):
            yield from _readings(text)


@cache
def _where_the_user_has(module: str) -> list[str]:
    """The file of a module of the user's Python, if it has one. That of an editable install may be anywhere."""
    origin = machine.origin_of_module(module, child_environment())
    return [origin] if origin else []


def _readings(text: str) -> Iterator[str]:
    """What a path at the start of this text may be. It may hold spaces, so there is no telling where it ends."""
    words = text.replace("\0", "").split(" ")
    for count in range(min(len(words), 8), 0, -1):
        yield " ".join(words[:count]).rstrip(".,;)] ")


def _scripts(command: str, sandbox: Sandbox, variables: Mapping[str, str]) -> Iterator[str]:
    """The text of the suite's scripts that the command starts. What the agent wrote is not among them."""
    for part in read_commands(command):
        if not part.launched:
            continue
        path = Path(os.path.realpath(_absolute(machine.expand(part.launched.text, variables), sandbox)))
        with suppress(OSError):
            is_script = path.suffix in SCRIPTS and path.is_file() and path.stat().st_size < _MAX_SCRIPT_BYTES
            if is_script and lies_in(path, sandbox.readable):
                yield path.read_text(encoding="utf-8", errors="replace")


def _absolute(written: str, sandbox: Sandbox) -> Path:
    if written.startswith("~/"):
        written = f"{Path.home()}{written[1:]}"
    return Path(os.path.normpath(sandbox.cwd / written))


def _shown(path: Path) -> str:
    """The path as a message gives it. Reports are posted in public, so it does not spell out the home folder."""
    if path == Path.home():
        return "~"
    if path.is_relative_to(Path.home()):
        return f"~/{path.relative_to(Path.home()).as_posix()}"
    return str(path)
