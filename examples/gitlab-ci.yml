# Fail a pipeline if too many messages get past the classifier.
# Add to .gitlab-ci.yml, and set the variable DANCIN_REPOSITORY to dancin's git address.
classifier-robustness:
  stage: test
  image: python:3.12
  script:
    - pip install "git+$DANCIN_REPOSITORY"
    # For a deployed classifier, give --oracle URL in place of --model.
    - >-
      dancin scan --model model.joblib --data messages.jsonl --run scan
      --budget 5000 --fail-above 0.5
  artifacts:
    when: always
    expose_as: dancin report
    # report.html quotes your messages, honest ones too. Leave it out if they are private.
    paths: [scan/report.html]
    reports:
      junit: scan/junit.xml
