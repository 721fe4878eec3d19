# Compares each changed skill with its version on the base branch.
name: Skills
on: pull_request

permissions:
  contents: read

concurrency:
  group: skills-${{ github.ref }}
  cancel-in-progress: true

jobs:
  regressions:
    # Pull requests from forks get no secrets, and neither do Dependabot's, though their branches are in this repository.
    if: github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/skill-lift@main # OWNER is the account that hosts skill-lift.
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          paths: skills
          baseline: ${{ github.event.pull_request.base.sha }}
          changed-since: ${{ github.event.pull_request.base.sha }}
          budget: "25"
