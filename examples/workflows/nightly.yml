# Holds every skill to its pin and thresholds, which catches changes in the agent and the model too.
name: Skills, nightly
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  pins:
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
          budget: "60"
          args: --runs=5
