# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
services:
  attacker:
    build:
      args:
        PIP_EXTRA_INDEX_URL: ""  # Never a CPU build of torch.
    environment:
      DANCIN_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
