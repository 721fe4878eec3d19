"""Real toolchains in a scratch home, each with a login, and a small project whose one dependency is in its cache."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.programs import give_up
from tests.support.project import ROOT

LOGIN = "the-users-own-login"
_SEARCHED = os.pathsep.join(
    [*(str(ROOT / ".tools" / name / "bin") for name in ("uv", "rust")), os.environ.get("PATH", "")]
)


@dataclass
class Fixture:
    """A project whose tests fail until `WRONG` in its `source` has become 80."""

    source: str
    test: str
    """The command that runs its tests without a network."""


def _program(name):
    return Path(shutil.which(name, path=_SEARCHED) or give_up(f"{name} is not installed: see .ci/run")).resolve()


def _copy(source, target, without=()):
    """Copies a file or a folder, by hard links where that works."""

    def copy_file(original, copy):
        try:
            os.link(original, copy)
        except OSError:
            shutil.copy2(original, copy)

    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, copy_function=copy_file, ignore=shutil.ignore_patterns(*without))
    else:
        copy_file(source, target)


def _archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@contextmanager
def _registry(project):
    """Serves a folder for as long as it takes to fill a cache. Yields the folder and its address."""
    folder = project.tools / "registry"
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield folder, f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def _place(project, variable, default):
    return Path(project.env.get(variable, project.home / default))


def _prepare(project, programs, files, command):
    """Puts `programs` on the user's PATH, writes the project, and fetches its dependency as the user would have."""
    project.env["PATH"] = f"{programs}{os.pathsep}{project.env['PATH']}"
    folder = project.root / "skills/tea/evals/kettle"
    for name, content in files.items():
        project.write(folder / name, content)
    done = subprocess.run(command, shell=True, cwd=folder, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def python_with_uv(project):
    _copy(_program("uv"), project.home / ".local/bin/uv")
    version = "{}.{}.{}".format(*sys.version_info)
    pythons = _place(project, "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python")
    python = pythons / f"cpython-{version}-linux-{os.uname().machine}-gnu"
    library = Path(os.__file__).parent
    _copy(Path(sys.executable).resolve(), python / "bin" / library.name)
    _copy(library, python / "lib" / library.name, without=("site-packages", "test", "config-*", "*.opt-?.pyc"))
    project.write(project.home / ".local/share/uv/credentials/credentials.toml", f"# {LOGIN}\n")
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("leaves.py", "DEGREES = 80\n")
        archive.writestr("leaves-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: leaves\nVersion: 1.0\n")
        archive.writestr("leaves-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("leaves-1.0.dist-info/RECORD", "")
    files = {
        "pyproject.toml": '[project]\nname = "kettle"\nversion = "1"\ndependencies = ["leaves"]\n',
        "kettle.py": "HEAT = WRONG\n",
        "test_kettle.py": "import kettle, leaves\nassert kettle.HEAT == leaves.DEGREES\n",
    }
    with _registry(project) as (folder, url):
        project.write(folder / "leaves/leaves-1.0-py3-none-any.whl", wheel.getvalue())
        settings = 'python-preference = "only-managed"\npython-downloads = "never"\n'
        settings += f'index-url = "{url.replace("//", f"//me:{LOGIN}@")}"\n'
        project.write(project.home / ".config/uv/uv.toml", settings)
        _prepare(project, project.home / ".local/bin", files, "uv sync && rm -r .venv")
    return Fixture("kettle.py", "rm -rf .venv && uv run --offline --frozen python test_kettle.py")


def node_with_nvm(project):
    version = _place(project, "NVM_DIR", ".nvm") / "versions/node/v20.0.0"
    _copy(_program("node"), version / "bin/node")
    _copy(_program("npm").parents[1], version / "lib/node_modules/npm")
    (version / "bin/npm").symlink_to("../lib/node_modules/npm/bin/npm-cli.js")
    for settings in (project.home / ".npmrc", version / "etc/npmrc"):
        project.write(settings, f"//registry.example.com/:_authToken={LOGIN}\n")
    package = {"package/package.json": '{"name": "leaves", "version": "1.0.0"}', "package/index.js": "exports.c = 80"}
    with _registry(project) as (folder, url):
        project.write(folder / "leaves.tgz", _archive(package))
        files = {
            "package.json": {"scripts": {"test": "node test.js"}, "dependencies": {"leaves": f"{url}/leaves.tgz"}},
            "kettle.js": "exports.heat = WRONG\n",
            "test.js": "require('assert').equal(require('./kettle').heat, require('leaves').c)\n",
        }
        fetch = "npm install --no-audit --no-update-notifier && rm -r node_modules"
        _prepare(project, version / "bin", files, fetch)
    return Fixture("kettle.js", "npm ci --offline && npm test --offline")


def rust_with_rustup(project):
    cargo = _place(project, "CARGO_HOME", ".cargo")
    rustup = _place(project, "RUSTUP_HOME", ".rustup")
    _copy(_program("rustup"), cargo / "bin/rustup")
    for name in ("cargo", "rustc", "rustdoc"):
        (cargo / "bin" / name).symlink_to("rustup")
    asked = subprocess.check_output(["rustc", "--print", "sysroot"], env=os.environ | {"PATH": _SEARCHED}, text=True)
    for part in ("bin", "lib"):
        _copy(Path(asked.strip(), part), rustup / "toolchains/kitchen" / part)
    project.write(rustup / "settings.toml", 'version = "12"\ndefault_toolchain = "kitchen"\n')
    project.write(cargo / "credentials.toml", f'[registry]\ntoken = "{LOGIN}"\n')
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = _archive(
        {"leaves-1.0.0/Cargo.toml": manifest.format("leaves"), "leaves-1.0.0/src/lib.rs": "pub const C: u8 = 80;"}
    )
    files = {
        "Cargo.toml": manifest.format("kettle") + '[dependencies]\nleaves = "1"\n',
        "src/lib.rs": "#[test]\nfn heats() { assert_eq!(WRONG, leaves::C) }\n",
    }
    with _registry(project) as (folder, url):
        entry = {"name": "leaves", "vers": "1.0.0", "deps": [], "features": {}}
        project.write(folder / "le/av/leaves", json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}))
        project.write(folder / "config.json", {"dl": f"{url}/{{crate}}.crate"})
        project.write(folder / "leaves.crate", crate)
        mirror = f'[registries.mirror]\nindex = "sparse+{url}/"\ntoken = "{LOGIN}"\n'
        project.write(cargo / "config.toml", f'[source.crates-io]\nreplace-with = "mirror"\n{mirror}')
        _prepare(project, cargo / "bin", files, "cargo fetch")
    return Fixture("src/lib.rs", 'cargo test --offline --lib --target-dir "$TMPDIR/target"')
