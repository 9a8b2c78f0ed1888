# `docker compose up` needs no settings. To change any, copy .env.example to .env.
# The health checks and the non-root users are in the Dockerfiles.
name: dancin

x-locked-down: &locked-down
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# These reach both services, from the shell or from .env.
x-for-both: &for-both
  DANCIN_ORACLE_API_KEY:
  DANCIN_DATA_MIRROR:
  DANCIN_DATA_OFFLINE:

services:
  oracle:
    <<: *locked-down
    build:
      context: .
      dockerfile: Dockerfile.oracle
    # Listed one by one, so that the rest of .env stays out of this container.
    environment:
      <<: *for-both
      DANCIN_ORACLE_BUDGET: ${DANCIN_ORACLE_BUDGET:-100000}
      DANCIN_ORACLE_ALLOW_HOST: oracle,${DANCIN_ORACLE_ALLOW_HOST:-}
      DANCIN_ORACLE_DATA:
      DANCIN_ORACLE_TEXT_COLUMN:
      DANCIN_ORACLE_LABEL_COLUMN:
      DANCIN_ORACLE_MODEL:
      DANCIN_ORACLE_PRESET:
      CORPUS_PORT: "8002"  # Not published. Here the attacker learns which corpus was chosen.
    ports:
      - 127.0.0.1:${ORACLE_PORT:-8000}:8000
    volumes:
      - oracle-state:/state
      - ${ORACLE_INPUT:-oracle-input}:/input:ro

  attacker:
    <<: *locked-down
    build:
      context: .
      dockerfile: Dockerfile.attacker
      args:
        TORCH_BACKEND: cpu
        PIP_EXTRA_INDEX_URL: ${TORCH_INDEX_URL:-}
    depends_on:
      oracle:
        condition: service_healthy
    env_file:
      - path: .env
        required: false
    environment:
      <<: *for-both
      DANCIN_ORACLE: ${DANCIN_ORACLE:-http://oracle:8000/score}
      DANCIN_TRAIN_BUDGET: ${DANCIN_TRAIN_BUDGET:-3000}
      DANCIN_BUDGET: ${DANCIN_BUDGET:-10000}
      DANCIN_ALLOW_HOST: attacker,${DANCIN_ALLOW_HOST:-}
      CORPUS_URL: http://oracle:8002
      # Docker hands its proxy to containers, under both spellings, and queries would go there.
      NO_PROXY: oracle,host.docker.internal,${NO_PROXY:-}
      no_proxy: oracle,host.docker.internal,${NO_PROXY:-}
    extra_hosts:
      - host.docker.internal:host-gateway
    ports:
      - 127.0.0.1:${ATTACKER_PORT:-8001}:8001
    volumes:
      - attacker-state:/state
      - ${ATTACKER_INPUT:-attacker-input}:/input:ro
    stop_grace_period: 15s  # The service ends itself within 9.

volumes:
  oracle-state:
  oracle-input:
  attacker-state:
  attacker-input:
