"""A reader who has bubblewrap, and a file in their home that a script wants."""

from tests.support.programs import give_up, missing_sandbox


def have_bubblewrap(reader):
    if problem := missing_sandbox():
        give_up(problem)


def keep_prices_at_home(reader):
    reader.project.write(reader.project.home / "prices.csv", "oolong,4.50\n")


def install_cargo(reader):
    """A stand-in. tests/conformance/test_toolchains.py builds with the real one."""
    reader.project.write(reader.project.tools / "bin/cargo", "#!/bin/sh\n").chmod(0o755)


SCENE = {"The sandbox": have_bubblewrap, "Code that needs more": keep_prices_at_home, "Toolchains": install_cargo}
