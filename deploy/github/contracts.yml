# Stops a pull request that would break a data contract. Copy it to .github/workflows/, and set the repository
# variables STIPULE_GIT (where stipule's source is) and STIPULE_REV (the commit to build).
name: contracts

on:
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      CONTRACTS: contracts
      BASE: ${{ github.event.pull_request.base.sha }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false

      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/stipule
          key: stipule-${{ runner.os }}-${{ runner.arch }}-${{ vars.STIPULE_REV }}

      - name: Build stipule
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          STIPULE_GIT: ${{ vars.STIPULE_GIT }}
          STIPULE_REV: ${{ vars.STIPULE_REV }}
        run: cargo install --locked --git "$STIPULE_GIT" --rev "$STIPULE_REV" stipule

      - name: Lint
        run: stipule lint "$CONTRACTS" --format github

      - name: Run the examples
        run: stipule test "$CONTRACTS" --format github

      - name: Compare with the base branch
        run: |
          stipule diff "git:$BASE:$CONTRACTS" "$CONTRACTS" --format markdown >> "$GITHUB_STEP_SUMMARY" || true
          stipule diff "git:$BASE:$CONTRACTS" "$CONTRACTS" --format github
