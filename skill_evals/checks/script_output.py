"""Reading what interpreters, shells and test runners print when they fail.

An exit code cannot say whose fault a failure is: Python exits 1 for a checker that lacks a module, and pytest exits 2
for an agent's syntax error. The messages can, since they name the module, the program or the file.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

_LONGEST_LINE = 1000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FRAME = re.compile(
    r'^(?:E)?\s*File "(?P<python>[^"]+)", line (?P<python_line>\d+)'
    r"|^\s*at (?:[^(]*\()?(?:file://)?(?P<node>[^()]+?):(?P<node_line>\d+):\d+\)?$"
    r"|^\s*(?:--> |# |from |file://)?(?P<plain>(?:/[^:()]+|[^\s:()]+)\.\w+):(?P<plain_line>\d+)\b"
    r"|^file (?P<pytest>.+), line (?P<pytest_line>\d+)$"
    r"|^(?P<bare>Makefile|\[eval\]|\[stdin\]):(?P<bare_line>\d+)\b"
)
_MODULE = re.compile(
    r"(?:^|Error: |/python[\d.]*: |^python[\d.]*: )No module named '?([\w.]+)"
    r"|Cannot find (?:module|package) '([^']+)'"
    r"|cannot load such file -- (\S+)"
    r"|^Can't locate (\S+)\.pm in @INC"
)
_IMPORTER = re.compile(r"imported from (.+)|^Require stack:\n(?:# )?- (.+)| at (\S+) line \d+\.$|' from '(.+)'", re.M)
_PROGRAM = re.compile(
    r"^[^:]*: (?:line )?\d+: (?:exec: )?([^:]+): (?:command )?not found$"
    r"|^\w+: (?:\d+: )?command not found: (\S+)"
    r"|^(?:\w+(?:\[\d+\])?: )([^:\s]+): (?:command )?not found$"
    r"|^(?:/usr/bin/)?env: ['‘]?([\w.+-]+)['’]?: No such file"
    r"|^make(?:\[\d+\])?: ([\w.+-]+): No such file"
    r"|^error: no such command: `([\w-]+)`"
)
_NOT_SPAWNED = re.compile(r"Error: spawn(?:Sync)? (\S+) ENOENT$")
_UNSET = re.compile(r"^[^:]*: (?:line )?\d+: ([A-Za-z_]\w*: (?:unbound variable|parameter not set))$")
_BAD_PATTERN = re.compile(r"^([ef]?grep: (?:Unmatched|Invalid|invalid|unrecognized|Trailing|missing) .*)")
_FROM_A_PROGRAM = re.compile(r"(?:[a-z./][^:]*|\S+\.\w+): ")
_FILE = re.compile(
    r"(?:No such file or directory|Permission denied): '([^']+)'"
    r"|no such file or directory, \w+ '([^']+)'"
    r"|(?:can't open file|cannot access|cannot stat|cannot open) ['‘]?(.+?)['’]?: (?:\[Errno 2\] )?No such file"
    r"|(?:file or directory not found:|can't cd to) (.+)"
    r"|: (?:Could not open (?:file )?)?([^:]+): (?:No such file or directory|Permission denied)$"
)
_MISTAKE = re.compile(
    r"^(?:E +)?(?:(?:Syntax|Indentation|Tab|Name|UnboundLocal|Import|Reference)Error: |fixture '\w+' not found$)"
)
_NO_ATTRIBUTE = re.compile(r"^(?:E +)?AttributeError: module '(\w+)[\w.]*' has no attribute")
_VARIABLE = re.compile(r'(?:<frozen os>|/os\.py)", line \d+, in __getitem__\n(?:.*\n){0,2}KeyError: (.+)')
_FAILED_TESTS = re.compile(
    r"Interrupted: \d+ errors? during collection"  # pytest
    r"|^ImportError while loading conftest"
    r"|^(?:=+ )?no tests ran in "
    r"|^NO TESTS RAN$|^FAILED \((?:failures|errors)="  # unittest
    r"|^test result: FAILED|^error: could not compile |^error: (?:test|doctest) failed"  # cargo
    r"|^FAIL\s+\S+ \[(?:build|setup) failed\]|^--- FAIL: "  # go
    r"|\): error TS\d+: "  # tsc
    r"|^jq: error \(at |^(?:jq: )?parse error: "  # What jq read is not JSON, or has another shape.
    r"|^fatal: .*(?:any commits yet|unknown revision|single revision|bad revision|valid object name|not exist in)"
    r"|\bSegmentation fault\b|\bAborted \(core dumped\)"
    r"|^ +\d+ failing$"  # Mocha, whose exit code is the number of failures
    r"|^\d+ (?:tests?|examples?), [1-9]\d* failures?|^Result: FAIL$",  # ExUnit, RSpec and prove
    re.MULTILINE,
)
_MAKE_FAILED = re.compile(r"^g?make(?:\[\d+\])?: \*\*\* \[.*\] Error (?!12[67]$)\d+$", re.MULTILINE)
"""A recipe failed. With 126 or 127, its program could not be started."""


@dataclass(frozen=True)
class SourceLine:
    """A line of a file that a traceback or a compiler points to."""

    path: str
    number: int | None = None


@dataclass(frozen=True)
class Complaint:
    """One thing that kept a program from running."""

    kind: Literal["module", "program", "file", "variable", "mistake", "pattern"]
    """What was missing. A `mistake` is code that does not parse or that uses a name which it lacks, and a `pattern`
    is one that grep refused."""
    subject: str
    """The name of what was missing, or the message about the mistake."""
    places: tuple[SourceLine, ...] = ()
    """Where it may have been raised, with the innermost frame first."""


def plain_lines(output: str) -> list[str]:
    """The lines without their colours. A very long one is data, and no program's message."""
    return [line.rstrip() for line in _COLOUR.sub("", output).splitlines() if len(line) <= _LONGEST_LINE]


def from_programs(lines: list[str]) -> list[str]:
    """The lines in which a shell or a program says, under its own name, why it could not go on."""
    return list(filter(_FROM_A_PROGRAM.match, lines))


def source_lines(lines: list[str]) -> list[SourceLine]:
    """The places that the lines point to, in the order in which they are printed."""
    found = []
    for line in lines:
        match = _FRAME.match(line)
        if match:
            path, number = filter(None, match.groups())
            found.append(SourceLine(path, int(number)))
    return found


def complaints(lines: list[str]) -> Iterator[Complaint]:
    """What the lines say was missing or mistaken."""
    for index, line in enumerate(lines):
        if module := captured(_MODULE, line):
            yield Complaint("module", module, _importer(lines, index) or _frames(lines, index))
        elif program := captured(_PROGRAM, line):
            yield Complaint("program", program, _shell_script(line))
        elif program := captured(_NOT_SPAWNED, line):
            yield Complaint("program", program, tuple(source_lines(lines[index : index + 12])))
        elif unset := captured(_UNSET, line):
            yield Complaint("mistake", unset, _shell_script(line))
        elif refusal := captured(_BAD_PATTERN, line):
            yield Complaint("pattern", refusal)
        elif file := captured(_FILE, line):
            was_started = any(above.endswith(" in _execute_child") for above in lines[max(index - 3, 0) : index])
            yield Complaint("program" if was_started else "file", file, _frames(lines, index))
        elif _MISTAKE.match(line) or captured(_NO_ATTRIBUTE, line) in sys.stdlib_module_names:
            yield Complaint("mistake", line.removeprefix("E").strip(), _frames(lines, index))
        elif line.startswith("KeyError: "):
            variable = captured(_VARIABLE, "\n".join(lines[max(index - 3, 0) : index + 1]))
            if variable:
                yield Complaint("variable", variable.strip("'"), _frames(lines, index))


def reports_failed_tests(lines: list[str]) -> bool:
    """Whether a test runner or a compiler says that the code which it was given fails, whatever its exit code."""
    text = "\n".join(lines)
    return bool(_FAILED_TESTS.search(text) or _MAKE_FAILED.search(text))


def _importer(lines: list[str], index: int) -> tuple[SourceLine, ...]:
    """The file that asked for a module, where the message itself names it."""
    path = captured(_IMPORTER, "\n".join(lines[index : index + 3]))
    return (SourceLine(path),) if path else ()


def _frames(lines: list[str], index: int) -> tuple[SourceLine, ...]:
    """The frames of the error on this line. Python prints them above it with the innermost last, as Node does one.

    pytest prints the innermost below it, with the name of the error.
    """
    above = lines[max(index - 60, 0) : index + 1]
    error = lines[index].removeprefix("E").strip().partition(":")[0]
    below = [line for line in lines[index + 1 : index + 4] if line.endswith(f": {error}")]
    return tuple(reversed(source_lines(above + below)))


def _shell_script(line: str) -> tuple[SourceLine, ...]:
    """A shell begins its message with the name of its script."""
    return (SourceLine(line.partition(":")[0]),)


def captured(pattern: re.Pattern[str], text: str) -> str | None:
    """What the first of the pattern's alternatives to match has captured."""
    match = pattern.search(text)
    return match and next(filter(None, match.groups()))
