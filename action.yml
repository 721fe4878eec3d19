name: skill-lift
description: Benchmark Agent Skills and fail on a confirmed regression.

inputs:
  paths:
    description: Skill folders, or folders with skills below them, one per line.
    default: "."
  baseline:
    description: none, or the git ref to compare with. A ref needs a checkout with fetch-depth 0.
    default: none
  changed-since:
    description: Run only the skills that changed since this git ref.
    default: ""
  budget:
    description: The most to spend, in US dollars.
    default: ""
  strict:
    description: Whether a regression or a missed threshold fails the step.
    default: "true"
  args:
    description: Further arguments for skill-lift run, one per line, as in --runs=5.
    default: ""
  extras:
    description: Extras to install, separated by commas, as in documents,otel.
    default: ""
  claude-version:
    description: The version of Claude Code to install. Leave it empty to install no agent.
    default: latest
  comment:
    description: "Whether to keep the summary in one comment on the pull request. It needs pull-requests: write."
    default: "false"
  artifact:
    description: >-
      The name of the artifact that holds the workspace. Leave it empty to upload none. In a matrix, the job and its
      values are added to the default. A name that is already taken gets a random ending.
    default: skill-lift

outputs:
  exit-code:
    description: 0 measured, 1 failed, 2 bad input, 3 not fully measured.
    value: ${{ steps.run.outputs.exit-code }}
  workspace:
    description: The folder with the reports, results.json and junit.xml.
    value: ${{ steps.run.outputs.workspace }}
  python:
    description: The Python that skill-lift is installed in, for a later step that imports skill_evals.
    value: ${{ steps.install.outputs.python }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - id: install
      name: Install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
        CLAUDE_VERSION: ${{ inputs.claude-version }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/skill-lift"
        "$RUNNER_TEMP/skill-lift/bin/pip" install --quiet --constraint "$GITHUB_ACTION_PATH/constraints.txt" \
          "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        # Only this one program goes on PATH, so that `python` in a run is the workflow's, with the skill's packages.
        mkdir -p "$RUNNER_TEMP/skill-lift-command"
        ln -sf "$RUNNER_TEMP/skill-lift/bin/skill-lift" "$RUNNER_TEMP/skill-lift-command/"
        echo "$RUNNER_TEMP/skill-lift-command" >> "$GITHUB_PATH"
        echo "python=$RUNNER_TEMP/skill-lift/bin/python" >> "$GITHUB_OUTPUT"
        if [ -n "$CLAUDE_VERSION" ]; then
          npm install --global "@anthropic-ai/claude-code@$CLAUDE_VERSION"
        fi
    - id: sandbox
      name: Set up the sandbox
      if: runner.os == 'Linux'
      shell: bash
      env:
        RUNNER_KIND: ${{ runner.environment }}
      run: |
        as_root() {
          if [ "$(id -u)" = 0 ]; then "$@"; else sudo --non-interactive "$@"; fi
        }
        works() {
          bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all true
        }
        if ! command -v bwrap > /dev/null; then
          # One unreachable source fails the update, and the package may still be had from the others.
          as_root apt-get update -qq || true
          as_root apt-get install --yes -qq --no-install-recommends bubblewrap || true
        fi
        # Ubuntu 24.04 refuses user namespaces. A hosted runner is thrown away, but your own is not ours to change.
        if [ "$RUNNER_KIND" = github-hosted ] && ! works 2> /dev/null; then
          as_root sysctl --write kernel.apparmor_restrict_unprivileged_userns=0 || true
        fi
        if ! works; then
          echo "::warning::bubblewrap fails on this runner, so runs have no sandbox. See docs/github-actions.md."
        fi
    - id: run
      name: Run
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        BASELINE: ${{ inputs.baseline }}
        CHANGED_SINCE: ${{ inputs.changed-since }}
        BUDGET: ${{ inputs.budget }}
        STRICT: ${{ inputs.strict }}
        ARGS: ${{ inputs.args }}
      run: |
        results="$RUNNER_TEMP/skill-lift-results"
        mkdir -p "$results"
        command=(skill-lift run --json --workspace "$results" --junit "$results/junit.xml" "--baseline=$BASELINE")
        [ -z "$CHANGED_SINCE" ] || command+=("--changed-since=$CHANGED_SINCE")
        [ -z "$BUDGET" ] || command+=("--budget=$BUDGET")
        [ "$STRICT" != true ] || command+=(--strict)
        while IFS= read -r line; do
          [ -z "$line" ] || command+=("$line")
        done <<< "$ARGS"$'\n--\n'"$PATHS"
        code=0
        "${command[@]}" > "$results/results.json" || code=$?
        [ ! -s "${GITHUB_STEP_SUMMARY:-}" ] || cp "$GITHUB_STEP_SUMMARY" "$RUNNER_TEMP/skill-lift-comment.md"
        printf 'exit-code=%s\nworkspace=%s\n' "$code" "$results" >> "$GITHUB_OUTPUT"
        exit "$code"
    - id: comment
      name: Comment on the pull request
      if: always() && inputs.comment == 'true' && github.event.pull_request.number && steps.run.outputs.workspace != ''
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        MATRIX: ${{ toJSON(matrix) }}
      run: |
        summary="$RUNNER_TEMP/skill-lift-comment.md"
        [ -s "$summary" ] || exit 0
        # Each job of a workflow keeps a comment of its own.
        mark="<!-- skill-lift $(cksum <<< "$GITHUB_WORKFLOW $GITHUB_JOB $MATRIX") -->"
        { echo "$mark"; head -c 60000 "$summary"; } > "$summary.body"
        issues="repos/$GITHUB_REPOSITORY/issues"
        ours=".[] | select(.user.type == \"Bot\" and (.body | startswith(\"$mark\"))) | .id"
        post() {
          ids=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours") || return
          if [ -n "$ids" ]; then
            gh api --silent --method PATCH "$issues/comments/${ids%%$'\n'*}" --field "body=@$summary.body"
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field "body=@$summary.body"
          fi
        }
        post || echo "::notice::skill-lift may not comment on this pull request. Its results are in the step summary."
    - id: artifact
      name: Prepare the artifact
      if: always() && inputs.artifact != '' && steps.run.outputs.workspace != ''
      shell: bash
      env:
        NAME: ${{ inputs.artifact }}
        MATRIX: ${{ toJSON(matrix) }}
        RESULTS: ${{ steps.run.outputs.workspace }}
      run: |
        if [ "$NAME" = skill-lift ] && [ "$MATRIX" != null ]; then
          values=$(sed -n 's/^ *"[^"]*": //p' <<< "$MATRIX" | LC_ALL=C tr -cs 'A-Za-z0-9._' '-')
          values=${values#-}
          NAME="$NAME-$GITHUB_JOB-${values:0:100}"
          NAME=${NAME%-}
        fi
        folder=$(mktemp -d "$RUNNER_TEMP/skill-lift-artifact.XXXXXX")
        cp -R "$RESULTS" "$folder/files"
        cd "$folder/files"
        # One name that Windows cannot hold would fail the whole upload, so such files travel in an archive.
        find . -name $'*[":<>|*?\\\\\r\n]*' -prune -print0 > ../refused
        if [ -s ../refused ]; then
          tar -czf unusual-names.tar.gz --null -T ../refused
          xargs -0 rm -rf < ../refused
        fi
        printf 'name=%s\nending=%s\npath=%s\n' "$NAME" "${folder##*.}" "$PWD" >> "$GITHUB_OUTPUT"
    - id: upload
      if: always() && steps.artifact.outcome == 'success'
      continue-on-error: true
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.artifact.outputs.name }}
        path: ${{ steps.artifact.outputs.path }}
        include-hidden-files: true
    # Another job, or an earlier step of this one, may have taken the name, and no step can ask beforehand.
    - if: always() && steps.upload.outcome == 'failure'
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.artifact.outputs.name }}-${{ steps.artifact.outputs.ending }}
        path: ${{ steps.artifact.outputs.path }}
        include-hidden-files: true
