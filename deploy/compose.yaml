# Two replicas and a Watchdog on PostgreSQL, behind nginx. This file has not been run: see docs/replicas.md.
x-farhand: &farhand
  build: ..
  restart: unless-stopped
  env_file: farhand.env
  environment:
    FARHAND_DATABASE_URL: postgres://farhand:${POSTGRES_PASSWORD:?Set it to letters and digits}@postgres/farhand
  depends_on:
    postgres: { condition: service_healthy }

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: { POSTGRES_USER: farhand, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}" }
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck: { test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "farhand"], interval: 2s }

  brain-1: *farhand
  brain-2: *farhand

  watchdog:
    <<: *farhand
    command: ["farhand", "watchdog"]
    environment:
      FARHAND_DATABASE_URL: postgres://farhand:${POSTGRES_PASSWORD}@postgres/farhand
      FARHAND_URL: http://balancer:7420
    healthcheck: { disable: true }

  balancer:
    image: nginx:1.28
    restart: unless-stopped
    depends_on: [brain-1, brain-2]
    ports: ["127.0.0.1:7420:7420", "7421:7421"]
    configs: [{ source: balancer, target: /etc/nginx/nginx.conf }]

configs:
  balancer:
    content: |
      events { worker_connections 8192; }
      stream {
        resolver 127.0.0.11 valid=5s;
        upstream api { zone api 64k; server brain-1:7420 resolve; server brain-2:7420 resolve; }
        upstream links { zone links 64k; server brain-1:7421 resolve; server brain-2:7421 resolve; }
        server { listen 7420; proxy_pass api; proxy_timeout 2h; }
        server { listen 7421; proxy_pass links; }
      }

volumes:
  database:
