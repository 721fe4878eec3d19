"""Toolchains that live in the user's home: what of each a run may use, and the variables that lead there.

In the sandbox, a toolchain's folder is empty but for the parts that the table names, so a credential stays out of
sight whatever it is called. Each part is an overlay: it reads as the user's own, and what a run writes stays the run's.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from string import Template

from skill_evals_runner.confinement import bubblewrap, tool_settings
from skill_evals_runner.confinement.bubblewrap import Mounts

Cleaner = Callable[[str], str]


@dataclass(frozen=True)
class Toolchain:
    """One folder of a tool, or one file of its settings. The part `.` is all of it. One without parts is left alone."""

    variable: str | None
    """The variable by which the tool finds it."""
    default: str
    installed: tuple[str, ...] = ()
    """The parts that hold its programs."""
    caches: tuple[str, ...] = ()
    """The parts that hold what it has downloaded."""
    settings: Mapping[str, Cleaner] = field(default_factory=dict)
    """Patterns for its files of settings, each with the function that leaves the logins out."""
    reads_frozen_cache: bool = False
    """It can work offline from a cache that it cannot write to."""

    @property
    def has_parts(self) -> bool:
        return bool(self.installed or self.caches or self.settings)


TOOLCHAINS = (
    Toolchain("RUSTUP_HOME", "$HOME/.rustup", ("toolchains",), settings={"settings.toml": tool_settings.rustup}),
    Toolchain(
        "CARGO_HOME",
        "$HOME/.cargo",
        ("bin", "env"),
        ("registry", "git"),
        {"config.toml": tool_settings.cargo, "config": tool_settings.cargo},
        reads_frozen_cache=True,
    ),
    Toolchain("UV_PYTHON_INSTALL_DIR", "$XDG_DATA_HOME/uv/python", (".",)),
    Toolchain("UV_TOOL_DIR", "$XDG_DATA_HOME/uv/tools", (".",)),
    Toolchain("UV_CACHE_DIR", "$XDG_CACHE_HOME/uv", caches=(".",)),
    Toolchain(None, "$XDG_CONFIG_HOME/uv", settings={"uv.toml": tool_settings.uv}),
    Toolchain("PYENV_ROOT", "$HOME/.pyenv", ("bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions")),
    Toolchain(
        "NVM_DIR",
        "$HOME/.nvm",
        ("alias", "nvm.sh", "nvm-exec", "versions"),
        settings={"versions/node/*/etc/npmrc": tool_settings.npm},
    ),
    Toolchain("npm_config_cache", "$HOME/.npm", caches=("_cacache", "_npx")),
    Toolchain("npm_config_userconfig", "$HOME/.npmrc", settings={".": tool_settings.npm}),
    Toolchain("COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack", (".",)),
    Toolchain("PNPM_HOME", "$XDG_DATA_HOME/pnpm", (".",)),
    Toolchain("GOPATH", "$HOME/go"),
    Toolchain("GOMODCACHE", "$GOPATH/pkg/mod", caches=(".",), reads_frozen_cache=True),
    Toolchain("GOCACHE", "$XDG_CACHE_HOME/go-build", caches=(".",)),
    Toolchain("GOENV", "$XDG_CONFIG_HOME/go/env", settings={".": tool_settings.go}),
    Toolchain(
        "MAVEN_USER_HOME",
        "$HOME/.m2",
        ("wrapper",),
        ("repository",),
        {"settings.xml": tool_settings.maven},
        reads_frozen_cache=True,
    ),
    Toolchain("GRADLE_USER_HOME", "$HOME/.gradle", ("jdks", "wrapper"), ("caches/modules-2",)),
    Toolchain(
        "SDKMAN_DIR",
        "$HOME/.sdkman",
        ("bin", "candidates", "etc", "libexec", "src", "var"),
        settings={"candidates/maven/*/conf/settings.xml": tool_settings.maven},
    ),
    Toolchain("MISE_DATA_DIR", "$XDG_DATA_HOME/mise", ("installs", "plugins", "shims")),
    Toolchain("MISE_CONFIG_DIR", "$XDG_CONFIG_HOME/mise", settings={"config.toml": tool_settings.mise}),
    Toolchain("ASDF_DATA_DIR", "$HOME/.asdf", ("bin", "installs", "lib", "plugins", "shims")),
    Toolchain(None, "$HOME/.tool-versions", settings={".": str}),
)

WITHOUT_NETWORK = {"npm_config_audit": "false", "npm_config_update_notifier": "false"}
"""These errands of npm's would be blocked, and a script whose tests fail would then seem to have needed the network."""

_AROUND_PROGRAMS = {
    "go": ("VERSION", "go.env", "api", "pkg", "src"),
    "java": ("release", "conf", "jmods"),
    "mvn": ("boot", "conf/logging"),
}
"""What a program needs from beside its `bin`, wherever it was unpacked. The first shows that this is its own folder."""
_SELECTING = ("RUSTUP_TOOLCHAIN", "GOROOT", "GOTOOLCHAIN")
_XDG_FOLDERS = {"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_CACHE_HOME": ".cache"}
_SHARED_FOLDERS = ("/usr/bin", "/usr/lib", "/usr/share", "/usr/local/bin", "/usr/local/lib", "/opt", "/var/tmp", "/tmp")


@dataclass
class ToolchainMounts:
    """What a sandbox needs in order to show the user's toolchains."""

    readable: list[Path] = field(default_factory=list)
    mounts: Mounts = field(default_factory=dict)


def find_toolchains() -> list[tuple[Toolchain, Path]]:
    """The toolchains that this user has, each with its place."""
    known = {"HOME": str(Path.home())}
    for name, default in _XDG_FOLDERS.items():
        known[name] = os.environ.get(name) or str(Path.home() / default)
    # A variable may name a folder that holds much else, which must be neither shown whole nor emptied.
    shared = [*known.values(), *_SHARED_FOLDERS]
    found = []
    for toolchain in TOOLCHAINS:
        place = _chosen_place(toolchain) or Template(toolchain.default).substitute(known)
        if toolchain.variable:
            known[toolchain.variable] = place
        if os.access(place, os.R_OK) and not _holds_any(place, shared):
            found.append((toolchain, Path(place)))
    return found


def _holds_any(place: str, folders: Sequence[str]) -> bool:
    real = Path(place).resolve()
    return any(Path(folder).resolve().is_relative_to(real) for folder in folders)


def _chosen_place(toolchain: Toolchain) -> str | None:
    """Where the user's own variable puts it. npm reads its variables in either case, and GOPATH is a list."""
    name = toolchain.variable or ""
    place = (os.environ.get(name) or os.environ.get(name.upper(), "")).partition(os.pathsep)[0]
    return place if Path(place).is_absolute() else None


def with_toolchains(variables: Mapping[str, str], own: Path, *, confined: bool) -> dict[str, str]:
    """A program's variables, and those that its toolchains need. `own` is the run's folder for what they install."""
    added = _toolchain_variables(confined=confined)
    changed = dict(variables)
    if confined:  # The folders to which these would install programs are read-only there.
        programs = str(own / "python" / "bin")
        added |= dict.fromkeys(("GOBIN", "PIPX_BIN_DIR", "UV_PYTHON_BIN_DIR", "UV_TOOL_BIN_DIR"), programs)
        added |= {"GOPATH": str(own / "go"), "PYTHONUSERBASE": str(own / "python")}
        changed["PATH"] += f"{os.pathsep}{programs}"
    given = {name.upper() for name in variables}
    return {name: value for name, value in added.items() if name.upper() not in given} | changed


def _toolchain_variables(*, confined: bool) -> dict[str, str]:
    """The variables by which tools find their folders, also from an agent that has been given another HOME.

    Without a sandbox nothing would keep a run's writes out of the user's caches, so only programs are pointed to,
    along with whatever the user has set.
    """
    variables = {name: os.environ[name] for name in _SELECTING if name in os.environ}
    for toolchain, place in find_toolchains():
        holds_only_programs = toolchain.installed and not toolchain.caches
        if toolchain.variable and (confined or holds_only_programs or _chosen_place(toolchain)):
            variables[toolchain.variable] = str(place)
    if confined and "UV_CACHE_DIR" in variables:
        variables["UV_LINK_MODE"] = "copy"  # It would warn that it cannot link from one mount to another.
    if confined and "MAVEN_USER_HOME" in variables and " " not in str(Path.home()):
        variables["MAVEN_OPTS"] = f"-Duser.home={Path.home()}"  # Java does not look at HOME.
    return variables


def mount_toolchains(store: Path, search_path: str, writable: Sequence[Path], *, offline: bool) -> ToolchainMounts:
    """The mounts for one sandbox. `store` keeps what a run's sandboxes write, and must be out of their reach."""
    # A link that a run puts in its own folders must not open up the place that it leads to.
    folders = [entry for entry in search_path.split(os.pathsep) if not bubblewrap.lies_in(Path(entry), writable)]
    result = ToolchainMounts(readable=list(_around_programs(os.pathsep.join(folders))))
    for number, (toolchain, place) in enumerate(find_toolchains()):
        if not toolchain.has_parts:
            continue
        own = store / str(number)
        result.readable.append(place)  # For the links on the way to it. What follows covers the place itself.
        if place.is_dir():
            result.mounts[str(place.resolve())] = ("--tmpfs",)
        for part in (*toolchain.installed, *toolchain.caches):
            path = place / part
            if os.access(path, os.R_OK) or part in toolchain.caches:
                result.readable.append(path)
                real = path.resolve()
                result.mounts[str(real)] = _layer(
                    toolchain, part, real, own / f"part-{part.replace('/', '-')}", offline
                )
        for file, text in _settings_of(toolchain, place):
            copy = own / "settings" / file.relative_to(file.anchor)
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(text, encoding="utf-8")
            result.readable.append(file)
            result.mounts[str(file.resolve())] = ("--bind", str(copy))
    return result


def _layer(toolchain: Toolchain, part: str, real: Path, own: Path, offline: bool) -> tuple[str, ...]:
    """The mount for one part. Where there are no overlays, programs are read-only and a cache starts empty."""
    read_only = ("--ro-bind-try", str(real))
    if real.is_file():
        return read_only
    written = own / "written"
    written.mkdir(parents=True, exist_ok=True)
    if not real.exists():
        return ("--bind", str(written))
    if overlay := bubblewrap.overlay(real, written):
        return overlay
    if part in toolchain.installed or (offline and toolchain.reads_frozen_cache and not any(written.iterdir())):
        return read_only
    return ("--bind", str(written))


def _settings_of(toolchain: Toolchain, place: Path) -> Iterator[tuple[Path, str]]:
    """Each file of settings, with the text that a run finds in it."""
    for pattern, clean in toolchain.settings.items():
        for file in [place] if pattern == "." else place.glob(pattern):
            with suppress(OSError):
                yield file, clean(file.read_text(encoding="utf-8", errors="replace"))


@cache
def _around_programs(search_path: str) -> tuple[Path, ...]:
    needed: list[Path] = []
    for name, parts in _AROUND_PROGRAMS.items():
        programs = [shutil.which(name, path=search_path)]
        if name == "java" and "JAVA_HOME" in os.environ:
            programs.append(shutil.which(name, path=Path(os.environ["JAVA_HOME"], "bin")))
        for program in filter(None, programs):
            root = Path(program).resolve().parent.parent
            if (root / parts[0]).exists():
                needed += [root / part for part in ("bin", "lib", *parts)]
    return tuple(needed)
