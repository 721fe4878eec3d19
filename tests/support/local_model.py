"""The real 135M model for tests marked `local_model`. It is downloaded once, into .tools/."""

import os
import shutil

import pytest

from tests.support.project import ROOT

_DOWNLOAD_VARIABLES = (
    "HF_HUB_",
    "HF_ENDPOINT",
    "SSL_CERT_",
    "REQUESTS_CA_",
    "CURL_CA_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
)


def model_environment():
    passed = {name: value for name, value in os.environ.items() if name.upper().startswith(_DOWNLOAD_VARIABLES)}
    return passed | {"HF_HOME": str(ROOT / ".tools" / "huggingface")}


def copy_example(project, name):
    return shutil.copytree(ROOT / "skills" / name, project.root / "skills" / name)


@pytest.fixture
def local_project(project):
    """`project`, with the model in reach of `--agent local` and `--judge local`."""
    pytest.importorskip("xllamacpp")
    project.env |= model_environment()
    return project
