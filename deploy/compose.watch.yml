# Watches the cameras in ./rooms.toml, and sends their events to Mosquitto on 127.0.0.1:1883.
# Start from deploy/rooms.example.toml. If the gateway has keys, put one in GATEWAY_API_KEY.
services:
  watch:
    image: vision-gateway
    pull_policy: never
    command: [watch, --config, /rooms/rooms.toml, --url, "http://gateway:8080"]
    env_file:
      - { path: gateway.env, required: false }
      - { path: rooms.env, required: false } # the cameras' passwords
      - deploy/env/watch.env
    environment:
      GATEWAY_API_KEYS: ""
      GATEWAY_NAMED_KEYS: ""
      GATEWAY_METRICS_KEY: ""
      GATEWAY_RATE_LIMIT_STORAGE: ""
      GATEWAY_TRITON_SECRET: ""
      GATEWAY_MQTT_NETRC: /login/netrc
    volumes:
      - rooms:/rooms # open alarms, undelivered events and snapshots
      - mqtt-login:/login:ro
      - /etc/localtime:/etc/localtime:ro # the hours of `bed_exit` are local
      - type: bind
        source: ./rooms.toml
        target: /rooms/rooms.toml
        read_only: true
        bind: { create_host_path: false }
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    depends_on: [gateway, mosquitto] # not their health: it waits for each, and reports the gap
    healthcheck: { disable: true }
    restart: unless-stopped

  mosquitto:
    image: eclipse-mosquitto:2
    command: [sh, /start-mosquitto.sh]
    env_file: [{ path: rooms.env, required: false }] # for MQTT_PASSWORD
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./deploy/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./deploy/start-mosquitto.sh:/start-mosquitto.sh:ro
      - mosquitto:/mosquitto/data
      - mqtt-login:/login
    restart: unless-stopped

volumes:
  rooms:
  mosquitto:
  mqtt-login:
