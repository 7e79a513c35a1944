# Copy this to .github/workflows/. It trains a tiny scorer, exports it, and fails unless it is fit to deploy.
name: model
on:
  pull_request:
  workflow_dispatch:
permissions:
  contents: read
env:
  ORT_DISABLE_TELEMETRY: "1"
  RECIPE: examples/ci/tiny.toml
  # Cases that the recipe does not train on. The shipped model did; yours should be new to both.
  CASES: training/dissat_training/recipes/assistant/how_to.jsonl
  # The deployed bundle: a folder, a hub id or "shipped".
  DEPLOYED: shipped
  # A model of 40 steps is far behind the shipped one. For a real one, leave --tolerance out.
  TOLERANCE: "0.4"
jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - name: Install
        run: pip install --extra-index-url https://download.pytorch.org/whl/cpu ".[export]"
      - name: Train
        run: dissat train predictor --recipe "$RECIPE" --out runs/checkpoint
      - name: Export
        run: dissat export predictor runs/checkpoint --out runs/bundle --cases "$CASES" --min-quality 0.55 --max-drift 0.02 --max-size 40 --min-speed 0.3 --report runs/export.json
      - name: Verify
        run: dissat verify runs/bundle --report runs/verify.json
      - name: Compare with the deployed model
        run: dissat evaluate --model runs/bundle --against "$DEPLOYED" --cases "$CASES" --tolerance "$TOLERANCE" --report runs/evaluate.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: model
          path: |
            runs/bundle
            runs/*.json
