# An engine with no security behind serve, for a trial: docker compose -f deploy/compose.yaml up
# Clients use http://127.0.0.1:9280, where IDs are unique across logs-*.
name: createonce

x-createonce: &createonce
  build: ..
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment:
    CREATEONCE_URL: http://engine:9200

services:
  engine:
    image: opensearchproject/opensearch:2.19.1
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms512m -Xmx512m
    volumes: ["data:/usr/share/opensearch/data"]
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"]
      interval: 5s
      retries: 60

  init:
    <<: *createonce
    command: [init, --indices, "logs-*"]
    depends_on:
      engine: {condition: service_healthy}

  serve:
    <<: *createonce
    command: [serve, --unready-for, 0s] # no load balancer is watching
    depends_on:
      init: {condition: service_completed_successfully}
    ports: ["127.0.0.1:9280:9280", "127.0.0.1:9281:9281"]
    stop_grace_period: 1m

volumes:
  data:
