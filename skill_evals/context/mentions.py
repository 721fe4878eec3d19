"""The programs, variables, modules, MCP servers, skills and files that a skill tells an agent to use.

A program or a variable counts only where it is written in a command. Prose names far more than a skill needs.
"""

import ast
import re
import sys
import warnings
from collections.abc import Iterator

from skill_evals_runner.shell import SimpleCommand, read_commands, variables_in

_SHELLS = {"bash", "sh", "shell", "zsh", "console", "!"}
_FENCE = re.compile(r"\s*(```+|~~~+)\s*([\w!-]*)")
_RUN_ON_LOAD = re.compile(r"(?<!\S)!`([^`\n]{1,1000})`")
_PLACEHOLDER = re.compile(r"<[\w |./-]{1,80}>")
_PROGRAM_NAME = re.compile(r"[a-z][\w+-]{1,39}")
_BUILT_IN = {
    *("alias", "break", "case", "cd", "command", "continue", "declare", "do", "done", "echo", "elif", "else", "esac"),
    *("eval", "exec", "exit", "export", "fi", "for", "function", "if", "local", "mapfile", "popd", "printf", "pushd"),
    *("read", "readonly", "return", "set", "shift", "shopt", "source", "sudo", "test", "then", "time", "trap", "type"),
    *("ulimit", "umask", "unset", "until", "wait", "while"),
}
_INSTALLERS = {"apt", "apt-get", "brew", "choco", "dnf", "pacman", "scoop", "snap", "winget", "yum", "open", "xdg-open"}
_SETTING_NAME = re.compile(r"[A-Z][A-Z0-9]*_[A-Z0-9_]+")
_ASSIGNED = re.compile(r"\b([A-Z][A-Z0-9_]{2,80})=(?!\"?\$\{?\1)")
_READ_BY_CODE = re.compile(r"""(?:environ(?:\.get\(|\[)|getenv\(|process\.env[.\[])['"]?([A-Z][A-Z0-9]*_[A-Z0-9_]+)""")
_MCP_TOOL = re.compile(r"(?<![\w-])mcp__([\w-]{1,80}?)__\w")
_LOADS_SKILL = re.compile(
    r"""\bSkill\((?:skill ?[:=] ?)?["']?([\w-]{1,64})"""
    r"""|\b(?i:invoke|load|run|call) (?:the )?[`*/]{0,3}([\w-]{1,64})[`*]{0,3} skill\b"""
    r"""|\b(?i:invoke|run|call) [`*]{0,3}/([\w-]{1,64})"""
)
_FILE = re.compile(r"(?<![\w./~$}:-])((?:~/)?[\w.][\w./-]{0,200}\w)(?![\w/*{<-])")


def programs(body: str) -> list[str]:
    """The programs that a skill's commands start, except any that it defines or installs itself."""
    commands = _commands(body)
    own = {command.program for command in commands if command.followed_by == "()"}
    own.update(_installed_by(commands))
    named = dict.fromkeys(command.program for command in commands if _starts_a_program(command))
    return [name for name in named if name not in own and name not in _BUILT_IN and name not in _INSTALLERS]


def _commands(body: str) -> list[SimpleCommand]:
    commands = []
    for block in _shell_blocks(body):
        commands += read_commands(_PLACEHOLDER.sub("_", block))
    return commands


def _shell_blocks(body: str) -> Iterator[str]:
    """Each !`command`, and each fenced block of shell commands without their output."""
    yield from _RUN_ON_LOAD.findall(body)
    fence = language = ""
    lines: list[str] = []
    for line in body.splitlines():
        found = _FENCE.match(line)
        if found and not fence:
            fence = found[1]
            language = found[2].lower()
            lines = []
        elif found and found[1].startswith(fence) and not found[2]:
            fence = ""
            if language in _SHELLS:
                # Where some lines begin with a prompt, the others are output.
                prompted = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
                yield "\n".join(prompted or lines) + "\n"
        else:
            lines.append(line.strip())


def _starts_a_program(command: SimpleCommand) -> bool:
    """Whether it looks like a call. Blocks of shell also hold lists of names, settings and remarks in brackets."""
    if not _PROGRAM_NAME.fullmatch(command.program):
        return False
    if command.arguments:
        is_remark = command.followed_by == ")"
        return not is_remark and not command.arguments[0].text.startswith(("=", ":"))
    return bool(command.redirections) or command.followed_by == "&&"


def _installed_by(commands: list[SimpleCommand]) -> Iterator[str]:
    """Every name from an `install` or an `add` to the end of its line. A package and its program may differ in name."""
    is_installing = False
    for command in commands:
        for word in command.words:
            if is_installing:
                yield from re.findall(r"[\w+-]+", word.text)
            elif re.search(r"\b(install|add)\b", word.text) or (word.text == "i" and command.program == "npm"):
                is_installing = True
        if command.followed_by == "\n":
            is_installing = False


def shell_variables(body: str) -> list[str]:
    """The variables that a skill's commands expand with no default, and that it does not set itself."""
    assigned = set(_ASSIGNED.findall(body))
    words = []
    for command in _commands(body):
        words += [word.text for word in command.all_words]
    names = dict.fromkeys(variable.name for variable in variables_in(" ".join(words)) if not variable.has_default)
    return [name for name in names if _SETTING_NAME.fullmatch(name) and name not in assigned]


def code_variables(source: str) -> list[str]:
    """The variables that a script in any language may read."""
    expanded = [variable.name for variable in variables_in(source) if _SETTING_NAME.match(variable.name)]
    return list(dict.fromkeys([*_READ_BY_CODE.findall(source), *expanded]))


def python_modules(source: str) -> list[str]:
    """The modules outside the standard library that a script cannot start without."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    if "# /// script" in source:  # It declares them, for a tool such as uv to install.
        return []
    names = []
    for node in statements:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    names += [node.module or "" for node in statements if isinstance(node, ast.ImportFrom) and not node.level]
    packages = [name.partition(".")[0] for name in names]
    return [package for package in packages if package not in sys.stdlib_module_names]


def mcp_servers(body: str) -> list[str]:
    """The servers whose tools a skill names in full, as in `mcp__shop__order`."""
    return list(dict.fromkeys(_MCP_TOOL.findall(body)))


def skills(body: str) -> list[str]:
    """The skills that a skill tells the agent to load. "See also" is for the reader, and does not count."""
    return list(dict.fromkeys(next(filter(None, names)) for names in _LOADS_SKILL.findall(body)))


def files(body: str) -> list[str]:
    """Whatever is written like a file's path, from the user's home or from a folder that is not named."""
    words = _FILE.findall(body.replace("$HOME/", "~/"))
    return list(dict.fromkeys(word.removeprefix("./") for word in words if "." in word or "/" in word))
