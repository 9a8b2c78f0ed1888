# Fail a pull request if its classifier is easier to fool than the target branch's.
# Copy to .github/workflows/, and set the variable DANCIN_REPOSITORY to dancin's git address.
name: Classifier robustness
on: [pull_request]

permissions:
  contents: read

jobs:
  scan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "git+$SOURCE"
        env:
          SOURCE: ${{ vars.DANCIN_REPOSITORY }}
      # A scan resumes whatever run it finds, so both start in an empty folder.
      - run: rm -rf dancin-runs && mkdir dancin-runs
      - run: git fetch --depth 1 origin "$GITHUB_BASE_REF"
      - run: git cat-file --filters FETCH_HEAD:model.joblib > dancin-runs/baseline.joblib
      # For a deployed classifier, give --oracle URL in place of --model.
      - run: >-
          dancin scan --model dancin-runs/baseline.joblib --data messages.jsonl
          --run dancin-runs/baseline --budget 5000 --max-test 100
      # Small falls can add up. To set a fixed limit too, add --min-resistance or --fail-above.
      - run: >-
          dancin scan --model model.joblib --data messages.jsonl
          --run dancin-runs/candidate --budget 5000 --max-test 100
      - run: >-
          dancin compare dancin-runs/baseline dancin-runs/candidate --no-worse
          --markdown dancin-runs/comparison.md --html dancin-runs/comparison.html
      # report.html quotes your messages, honest ones too. Leave it out if they are private.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: dancin-report
          path: |
            dancin-runs/comparison.html
            dancin-runs/comparison.md
            dancin-runs/candidate/report.html
            dancin-runs/candidate/report.json
