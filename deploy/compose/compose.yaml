# The service and Prometheus on one machine: docker compose -f deploy/compose/compose.yaml up --build
name: inr

services:
  inrd:
    build:
      context: ../..
      dockerfile: docker/Dockerfile
    # Loopback only, because the service has no authentication.
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8080:8080
    volumes:
      - data:/data
    restart: unless-stopped
    # On SIGTERM the running job saves a checkpoint, which for a large model outlasts the default of 10 s.
    stop_grace_period: 60s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - metrics:/prometheus
    restart: unless-stopped
    depends_on: [inrd]

volumes:
  data:
  metrics:
