"""Every dialect of input file, read into one typed model."""

from skill_evals.git import repository_root
from skill_evals.suites.bundles import bundle, with_text
from skill_evals.suites.finding.discovery import find_skills
from skill_evals.suites.finding.ownership import find_subjects
from skill_evals.suites.fixtures import load_fixtures
from skill_evals.suites.frontmatter import read_skill, replace_description
from skill_evals.suites.loading import read_suite, read_suites
from skill_evals.suites.schemas import written_schemas

__all__ = [
    "bundle",
    "find_skills",
    "find_subjects",
    "load_fixtures",
    "read_skill",
    "read_suite",
    "read_suites",
    "replace_description",
    "repository_root",
    "with_text",
    "written_schemas",
]
