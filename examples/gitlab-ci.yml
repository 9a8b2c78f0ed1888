# Fail a merge request if its classifier is easier to fool than the target branch's.
# Add to .gitlab-ci.yml, and set the variable DANCIN_REPOSITORY to dancin's git address.
classifier-robustness:
  stage: test
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - pip install "git+$DANCIN_REPOSITORY"
    # A scan resumes whatever run it finds, so both start in an empty folder.
    - rm -rf dancin-runs && mkdir dancin-runs
    - git fetch --depth 1 origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - git cat-file --filters FETCH_HEAD:model.joblib > dancin-runs/baseline.joblib
    # For a deployed classifier, give --oracle URL in place of --model.
    - >-
      dancin scan --model dancin-runs/baseline.joblib --data messages.jsonl
      --run dancin-runs/baseline --budget 5000 --max-test 100
    # Small falls can add up. To set a fixed limit too, add --min-resistance or --fail-above.
    - >-
      dancin scan --model model.joblib --data messages.jsonl
      --run dancin-runs/candidate --budget 5000 --max-test 100
    - >-
      dancin compare dancin-runs/baseline dancin-runs/candidate --no-worse
      --markdown dancin-runs/comparison.md --html dancin-runs/comparison.html
  artifacts:
    when: always
    expose_as: dancin report
    # report.html quotes your messages, honest ones too. Leave it out if they are private.
    paths:
      - dancin-runs/comparison.html
      - dancin-runs/comparison.md
      - dancin-runs/candidate/report.html
