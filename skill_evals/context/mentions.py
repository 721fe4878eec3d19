"""The programs, variables, modules, MCP servers, skills and files that a skill tells an agent to use.

A program or a variable counts only where it is written in a command. Prose names far more than a skill needs.
"""

import ast
import re
import sys
import warnings
from collections.abc import Iterator

_SHELLS = {"bash", "sh", "shell", "zsh", "console", "!"}
_FENCE = re.compile(r"\s*(```+|~~~+)\s*([\w!-]*)")
_RUN_ON_LOAD = re.compile(r"(?<!\S)!`([^`\n]{1,1000})`")
_QUOTED_OR_COMMENT = re.compile(r"""\\.|"(?:[^"\\]|\\.)*"?|'[^']*'?|(?<!\S)#[^\n]*|<[\w |./-]{1,80}>""", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)")
_COMMAND = re.compile(
    r"(?:^|&&|\$\(|\| )[ \t]*(?:(?:sudo|time|if|then|do|!|[A-Z_]\w*=[^\s(]*)[ \t]+){0,8}"
    r"([a-z][\w+-]{1,39})[ \t]+[^\s=:(|]",
    re.MULTILINE,
)
_BUILT_IN = {
    *("alias", "break", "case", "cd", "command", "continue", "declare", "do", "done", "echo", "elif", "else", "esac"),
    *("eval", "exec", "exit", "export", "fi", "for", "function", "if", "local", "mapfile", "popd", "printf", "pushd"),
    *("read", "readonly", "return", "set", "shift", "shopt", "source", "sudo", "test", "then", "time", "trap", "type"),
    *("ulimit", "umask", "unset", "until", "wait", "while"),
}
_INSTALLS = re.compile(r"\b(?:install|add|npm i)\b[^\n]{0,200}")
_INSTALLERS = {"apt", "apt-get", "brew", "choco", "dnf", "pacman", "scoop", "snap", "winget", "yum", "open", "xdg-open"}
_VARIABLE = re.compile(r"\$\{?([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b(?!:?[-=+])")
_ASSIGNED = re.compile(r"\b([A-Z][A-Z0-9_]{2,80})=(?!\"?\$\{?\1)")
_READ_BY_CODE = re.compile(r"""(?:environ(?:\.get\(|\[)|getenv\(|process\.env[.\[])['"]?([A-Z][A-Z0-9]*_[A-Z0-9_]+)""")
_MCP_TOOL = re.compile(r"(?<![\w-])mcp__([\w-]{1,80}?)__\w")
_LOADS_SKILL = re.compile(
    r"""\bSkill\((?:skill ?[:=] ?)?["']?([\w-]{1,64})"""
    r"""|\b(?i:invoke|load|run|call) (?:the )?[`*/]{0,3}([\w-]{1,64})[`*]{0,3} skill\b"""
    r"""|\b(?i:invoke|run|call) [`*]{0,3}/([\w-]{1,64})"""
)
_FILE = re.compile(r"(?<![\w./~$}:-])((?:~/)?[\w.][\w./-]{0,200}\w)(?![\w/*{<-])")


def shell_blocks(body: str) -> Iterator[str]:
    """Each fenced block of shell commands, without their output and here-documents, and each !`command`."""
    yield from _RUN_ON_LOAD.findall(body)
    fence, language, lines = "", "", list[str]()
    for line in body.splitlines():
        found = _FENCE.match(line)
        if found and not fence:
            fence, language, lines = found[1], found[2].lower(), []
        elif found and found[1].startswith(fence) and not found[2]:
            fence = ""
            if language in _SHELLS:
                yield "\n".join(_commands(lines))
        else:
            lines.append(line.strip())


def _commands(lines: list[str]) -> Iterator[str]:
    prompted, ending = [line[2:] for line in lines if line.startswith("$ ")], None
    for line in prompted or lines:
        if ending is None:
            yield line
            ending = found[1] if (found := _HERE_DOCUMENT.search(line)) else None
        elif line == ending:
            ending = None


def programs(body: str) -> list[str]:
    """Those that its commands start, except any that it defines or installs itself."""
    blocks = [_QUOTED_OR_COMMENT.sub("_", block) for block in shell_blocks(body)]
    own = set(re.findall(r"[\w+-]+", " ".join(_INSTALLS.findall("\n".join(blocks)))))
    own.update(re.findall(r"^([\w-]+) ?\(\)", "\n".join(blocks), re.MULTILINE))
    named = dict.fromkeys(name for block in blocks for name in _COMMAND.findall(block))
    return [name for name in named if name not in own and name not in _BUILT_IN and name not in _INSTALLERS]


def shell_variables(body: str) -> list[str]:
    """Those that its commands expand with no default, and that it does not set itself."""
    assigned = set(_ASSIGNED.findall(body))
    return [name for name in dict.fromkeys(_VARIABLE.findall("\n".join(shell_blocks(body)))) if name not in assigned]


def code_variables(source: str) -> list[str]:
    """Those that a script may read."""
    return list(dict.fromkeys([*_READ_BY_CODE.findall(source), *re.findall(r"\$\{?([A-Z][A-Z0-9]*_\w+)", source)]))


def python_modules(source: str) -> list[str]:
    """Those outside the standard library that a script cannot start without."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    if "# /// script" in source:  # It declares them, for a tool such as uv to install.
        return []
    names = [alias.name for node in statements if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in statements if isinstance(node, ast.ImportFrom) and not node.level]
    return [top for name in names if (top := name.partition(".")[0]) not in sys.stdlib_module_names]


def mcp_servers(body: str) -> list[str]:
    return list(dict.fromkeys(_MCP_TOOL.findall(body)))


def skills(body: str) -> list[str]:
    """Those that it tells the agent to load. "See also" is for the reader, and does not count."""
    return list(dict.fromkeys(next(filter(None, names)) for names in _LOADS_SKILL.findall(body)))


def files(body: str) -> list[str]:
    """Whatever is written like a file's path, from the user's home or from a folder that is not named."""
    words = _FILE.findall(body.replace("$HOME/", "~/"))
    return list(dict.fromkeys(word.removeprefix("./") for word in words if "." in word or "/" in word))
