# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  attacker:
    image: dancin-attacker-cuda  # So that neither image is taken for the other.
    pull_policy: build  # No registry has it.
    build:
      args:
        # With neither, pip installs its own build of torch, which needs NVIDIA's driver 580.
        # For an older driver or card, set TORCH_BACKEND=cu126.
        TORCH_BACKEND: ${TORCH_BACKEND:-}
        PIP_EXTRA_INDEX_URL: ""
    environment:
      DANCIN_DEVICE: ${DANCIN_DEVICE:-cuda}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
