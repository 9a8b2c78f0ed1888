# Fail a pull request if too many messages get past the classifier.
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
      # For a deployed classifier, give --oracle URL in place of --model.
      - run: >-
          dancin scan --model model.joblib --data messages.jsonl --run scan
          --budget 5000 --fail-above 0.5
      # report.html quotes your messages, honest ones too. Leave it out if they are private.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: dancin-report
          path: |
            scan/report.html
            scan/report.json
            scan/junit.xml
