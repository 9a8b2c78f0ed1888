# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  attacker:
    image: dancin-attacker-cuda  # So that neither image is taken for the other.
    build:
      args:
        # With neither, pip installs its own build of torch, which has CUDA.
        TORCH_BACKEND: ""
        PIP_EXTRA_INDEX_URL: ""
    environment:
      DANCIN_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
