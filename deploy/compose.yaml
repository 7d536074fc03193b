# FuseOne and its Postgres on one machine. See docs/operating/deploying.md.
name: fuseone

x-fuseone: &fuseone
  image: fuseone:1.1.0
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  pull_policy: build
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    # Keeps failed statements, whose errors can quote values, out of the log.
    command: [postgres, -c, log_min_messages=log, -c, shared_buffers=256MB, -c, max_wal_size=2GB]
    shm_size: 256mb
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the superuser}
      POSTGRES_INITDB_ARGS: --data-checksums
      FUSEONE_OWNER_PASSWORD: ${FUSEONE_OWNER_PASSWORD:?choose a password for migrations}
      FUSEONE_SERVICE_PASSWORD: ${FUSEONE_SERVICE_PASSWORD:?choose a password for the service}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    healthcheck:
      # Over TCP, which the image opens only once roles.sql has run.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 60

  migrate:
    <<: *fuseone
    command: [migrate, --grant, fuseone_service]
    environment:
      FUSEONE_DATABASE_URL: postgresql://fuseone_owner@postgres/fuseone
      PGPASSWORD: ${FUSEONE_OWNER_PASSWORD}
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy

  fuseone:
    <<: *fuseone
    restart: unless-stopped
    environment:
      FUSEONE_DATABASE_URL: postgresql://fuseone_service@postgres/fuseone
      PGPASSWORD: ${FUSEONE_SERVICE_PASSWORD}
      FUSEONE_POLICIES: /etc/fuseone/policies
      FUSEONE_PUBLIC_URL: ${FUSEONE_PUBLIC_URL:-http://127.0.0.1:8400}
      FUSEONE_GRACE_S: "20"
    stop_grace_period: 30s
    ports:
      - 127.0.0.1:8400:8400
    volumes:
      - keys:/var/lib/fuseone
      - ${FUSEONE_POLICIES:-../policies/starter}:/etc/fuseone/policies:ro
    depends_on:
      migrate:
        condition: service_completed_successfully

  # Started by `--profile gateway`. Agents give it their FuseOne token as their API key.
  gateway:
    <<: *fuseone
    profiles: [gateway]
    restart: unless-stopped
    command: [gateway, --agent, "${FUSEONE_AGENT:-support}", --listen, "0.0.0.0:8402", --hold-keys]
    environment:
      FUSEONE_URL: http://fuseone:8400
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
    stop_grace_period: 35s
    ports:
      - 127.0.0.1:8402:8402
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8402/healthz')"]
    depends_on: [fuseone]

volumes:
  postgres:
  keys:
