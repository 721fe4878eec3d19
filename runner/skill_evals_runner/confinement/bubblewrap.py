"""The bubblewrap sandbox: the machine read-only, its private places empty, and one run's folder writable."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from skill_evals_runner.confinement.openings import suite_may_open
from skill_evals_runner.processes.environment import child_environment
from skill_evals_runner.processes.temporary import temporary_root

Mounts = dict[str, tuple[str, ...]]
"""For each place in the sandbox, the option that fills it."""

_BASE = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-all", "--cap-drop", "ALL", "--die-with-parent"),
)
_PRIVATE = ("/home", "/root", "/tmp", "/var/tmp", "/run", "/mnt", "/media")
# What programs in a `bin` or `shims` folder need from beside it. The whole parent would show too much: ~/.cargo
# holds a token, and ~/.local/share a keyring.
_INSTALLATION = (
    *("bin", "lib", "lib64", "libexec", "include", "ssl/cacert.pem", "pyvenv.cfg"),
    *("version", "versions", "installs"),
)
_MAX_LINKS = 40
SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh")
_PATH_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class _Enclosing(NamedTuple):
    """A mount that others may lie in."""

    prefix: str
    shows: bool
    """The machine's files are visible in it."""
    is_kept: bool
    """It is a private place, and what is written there can be kept."""


@cache
def _bubblewrap() -> str | None:
    return shutil.which("bwrap")


@cache
def bubblewrap_problem() -> str | None:
    """Why bubblewrap cannot be used here, or None if it can."""
    if sys.platform != "linux":
        return "bubblewrap runs on Linux only"
    program = _bubblewrap()
    if not program:
        return "bubblewrap is not installed (on Debian and Ubuntu: apt install bubblewrap)"
    try:
        trial = [program, *_BASE, "--share-net", "--", "/bin/sh", "-c", ":"]
        done = subprocess.run(trial, env=child_environment(), input=b"", capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start: {error}"
    if done.returncode:
        return f"bubblewrap does not work here: {done.stderr.decode(errors='replace').strip()}"
    return None


def mounts_for(
    program: str,
    *,
    env: Mapping[str, str],
    hidden: Iterable[Path] = (),
    readable: Iterable[Path] = (),
    writable: Sequence[Path] = (),
    sealed: Sequence[Path] = (),
    stand_ins: Mapping[Path, Path] = MappingProxyType({}),
    layers: Mapping[str, tuple[str, ...]] = MappingProxyType({}),
) -> Mounts:
    """What the program at this absolute path is to see.

    What is `sealed` is read-only even in a writable folder. `layers` are further mounts, which yield to `hidden`.
    """
    certificates = [Path(entry) for name in _PATH_VARIABLES for entry in _openable(name, env)]
    # A link that a run puts in its own folders must not open up the place that it leads to.
    own = [*writable, *sealed]
    search_path = (entry for entry in _openable("PATH", env) if not lies_in(Path(entry), own))
    if lies_in(Path(program), own):
        program = sys.executable
    wanted = (path for path in (*readable, *certificates) if not lies_in(path, own))
    mounts = _tools(os.pathsep.join(search_path), program) | _show(wanted) | dict(layers)
    for place in [*_private_places(), *hidden]:
        real = os.path.realpath(place)
        if os.path.lexists(real) and real != "/":
            mounts[real] = ("--tmpfs",) if os.path.isdir(real) else ("--ro-bind", os.devnull)  # noqa: PTH112
    mounts |= _show(writable, "--bind")
    mounts |= _show(sealed, "--ro-bind")
    for path, source in stand_ins.items():
        if not source.is_symlink():
            is_sealed = lies_in(source, sealed) or lies_in(path, sealed)
            mounts[os.path.realpath(path)] = ("--ro-bind" if is_sealed else "--bind", str(source))
    return mounts


def overlay(folder: Path, written: Path) -> tuple[str, ...] | None:
    """The mount that shows a folder and keeps changes to it in `written`, or None where that is not possible."""
    return _overlay(folder, written) if _can_overlay(folder, temporary_root()) else None


def _overlay(folder: Path, written: Path) -> tuple[str, ...]:
    # Sandboxes of one run share what is written, but the kernel needs a folder of its own for each to work in.
    work = tempfile.mkdtemp(dir=written.parent)
    return ("--overlay-src", str(folder), "--overlay", str(written), work)


@cache
def _can_overlay(folder: Path, temporary: Path) -> bool:
    """It takes bubblewrap 0.11 and Linux 5.11, and not every file system serves on either side."""
    written = Path(tempfile.mkdtemp(dir=temporary), "written")
    written.mkdir()
    options = [*_BASE, "--share-net", *_overlay(folder, written), str(folder)]
    trial = [_bubblewrap() or "bwrap", *options, "--", "/bin/sh", "-c", ":"]
    return subprocess.run(trial, env=child_environment(), input=b"", capture_output=True).returncode == 0


def _openable(name: str, env: Mapping[str, str]) -> list[str]:
    """The paths in a variable that are to be readable: the user's own, and those that a suite's `env` may add."""
    users = os.environ.get(name, "").split(os.pathsep)
    entries = filter(None, env.get(name, "").split(os.pathsep))
    return [entry for entry in entries if entry in users or suite_may_open(Path(entry))]


def is_shown(mounts: Mounts, path: Path) -> bool:
    """Whether this file or folder of the machine can be read in a sandbox with these mounts."""
    real = Path(os.path.realpath(path))
    for place in (real, *real.parents):
        if mount := mounts.get(str(place)):
            return _shows(mount)
    return True


def confine(
    argv: Sequence[str], mounts: Mounts, *, cwd: Path, backing: Path | None = None, isolator: Sequence[str] = ()
) -> list[str]:
    """The command that runs `argv` in the sandbox.

    What it writes to a private place such as /tmp goes to that path below `backing`, or else is discarded. With an
    `isolator`, which then starts `argv`, the sandbox has no network.
    """
    network = [] if isolator else ["--share-net"]
    options = [*_BASE, *network, *_arguments(mounts, backing), "--chdir", str(cwd)]
    return [_bubblewrap() or "bwrap", *options, "--", *isolator, *argv]


def lies_in(path: Path, folders: Iterable[Path]) -> bool:
    """Whether a path is in one of these folders as it is written, or once its `..` are taken out."""
    spellings = (f"{path}/", f"{os.path.normpath(path)}/")
    prefixes = tuple(f"{folder}/" for folder in folders)
    return any(spelling.startswith(prefixes) for spelling in spellings)


def named_paths(argv: Sequence[str]) -> list[Path]:
    """The existing absolute paths on a command line, also those in the form `--option=PATH`."""
    paths = (Path(argument.partition("=")[2] if argument.startswith("-") else argument) for argument in argv)
    return [path for path in paths if path.is_absolute() and os.path.lexists(path)]


def program_files(argv: Sequence[str], hidden: Iterable[str]) -> Iterator[Path]:
    """What a user's program needs to read: the paths on its command line, and the code beside its scripts."""
    places = [Path(place).resolve() for place in hidden]
    for path in named_paths(argv):
        yield from _needs_of(path)
        script = path.resolve()
        if script.suffix in SCRIPTS and not any(map(script.is_relative_to, places)):
            for other in script.parent.iterdir():
                is_package = other.name in ("node_modules", "package.json") or os.path.lexists(other / "__init__.py")
                if (is_package or other.suffix == script.suffix) and not other.is_symlink():
                    yield other


def _arguments(mounts: Mounts, backing: Path | None) -> Iterator[str]:
    """The mounts as bubblewrap's options, without those that change nothing.

    Outer mounts come first, so the most specific rule for a path wins.
    """
    kept = {os.path.realpath(place) for place in _private_places()} - {"/run"}
    enclosing = [_Enclosing("/", shows=True, is_kept=False)]
    for path in sorted(mounts, key=lambda path: path.split("/")):
        while not path.startswith(enclosing[-1].prefix):
            enclosing.pop()
        around = enclosing[-1]
        mount = mounts[path]
        option = mount[0]
        shows = _shows(mount)
        is_kept = option == "--tmpfs" and path in kept
        replaces = shows and option in ("--bind", "--ro-bind", "--overlay-src")
        # A home directory below /home is already empty, but it must also exist.
        if not replaces and shows == around.shows and not is_kept:
            continue
        enclosing.append(_Enclosing(f"{path}/", shows, is_kept))
        if backing and is_kept and around.is_kept:
            # It is not mounted again, since a program of the run that is under way could swap it for a link.
            _cleared(backing, path, link_to=None).mkdir(exist_ok=True)
        elif backing and (is_kept or around.is_kept):
            yield from _backed(backing, path, mount, is_kept)
        else:
            yield from (*mount, path)


def _shows(mount: tuple[str, ...]) -> bool:
    return mount[0] != "--tmpfs" and mount[-1] != os.devnull


def _backed(backing: Path, path: str, mount: tuple[str, ...], is_kept: bool) -> tuple[str, ...]:
    """The options for a mount at or in a place whose content is kept below `backing`. A link is made there instead."""
    if mount[0] == "--symlink":
        _cleared(backing, path, link_to=mount[1])
        return ()
    place = _cleared(backing, path, link_to=None)
    if not is_kept:
        return (*mount, path)
    place.mkdir(exist_ok=True)
    return ("--bind", str(place), path)


def _cleared(backing: Path, path: str, link_to: str | None) -> Path:
    """Make way below `backing` for a mount or a link. An earlier process of the run may have left a link there."""
    place = backing
    for part in Path(path).parts[1:]:
        place.mkdir(exist_ok=True)
        place /= part
        is_last = place == backing / path[1:]
        if place.is_symlink() and is_last and str(place.readlink()) == link_to:
            return place
        if place.is_symlink() or (place.is_file() and not is_last):
            place.unlink()
    if link_to and not place.exists():
        place.symlink_to(link_to)
    return place


def _private_places() -> list[Path]:
    return [*map(Path, _PRIVATE), Path.home(), Path(tempfile.gettempdir())]


@cache
def _tools(search_path: str, program: str) -> Mounts:
    """What keeps a program, those on PATH, this Python and name resolution working."""
    wanted = [Path("/etc/resolv.conf"), Path(__file__).parents[1], *_needs_of(Path(sys.executable))]
    wanted += _needs_of(Path(program))
    private = [place.resolve() for place in _private_places()]
    for folder in (Path(entry) for entry in search_path.split(os.pathsep)):
        if not (folder.is_absolute() and os.access(folder, os.R_OK) and folder.is_dir()):
            continue
        wanted += [folder, *_installation(folder)]
        if any(folder.resolve().is_relative_to(place) for place in private):
            wanted += [need for link in folder.iterdir() if link.is_symlink() for need in _needs_of(link)]
    return _show(dict.fromkeys(wanted))


@cache
def _needs_of(program: Path) -> list[Path]:
    """A program, and the installations around it and around the file that it links to."""
    real = Path(os.path.realpath(program))
    packages = [parent for parent in real.parents if parent.name == "node_modules"]
    return [program, *packages, *_installation(program.parent), *_installation(real.parent)]


@cache
def _installation(folder: Path) -> list[Path]:
    if folder.name not in ("bin", "shims"):
        return []
    parts = [folder.parent / name for name in _INSTALLATION]
    interpreter = folder / "python"
    base = Path(os.path.realpath(interpreter)).parent
    if base != folder.resolve():  # A virtual environment rests on another installation.
        parts += [interpreter, *_installation(base)]
    return [part for part in parts if os.path.lexists(part)]


def _show(paths: Iterable[Path], option: str = "--ro-bind-try") -> Mounts:
    """Mounts for each real path, and for every link on the way to it.

    Links are made again, not mounted: a mount at the link's place would show hidden folders under a second name.
    """
    mounts: Mounts = {}
    for path in paths:
        if os.access(path, os.F_OK):
            real = os.path.realpath(path)
            if real != str(path):
                mounts |= {link: ("--symlink", text) for link, text in links_on_the_way(path.absolute())}
            mounts[real] = (option, real)
    return mounts


def links_on_the_way(path: Path, depth: int = 0) -> Iterator[tuple[str, str]]:
    """The place and the text of each link that is followed to reach an absolute path."""
    real = Path(path.anchor)
    for index, part in enumerate(path.parts[1:], 2):
        real = real.parent if part == ".." else real / part
        if os.path.islink(real) and depth < _MAX_LINKS:  # noqa: PTH114 (never raises)
            yield str(real), str(real.readlink())
            yield from links_on_the_way(real.parent.joinpath(real.readlink(), *path.parts[index:]), depth + 1)
            return
