# HTTPS through Caddy, open to the network. Set GATEWAY_DOMAIN and GATEWAY_API_KEYS.
services:
  gateway:
    environment:
      GATEWAY_ALLOW_ANONYMOUS: "false"
      GATEWAY_HOSTS: ""
  caddy:
    image: caddy:2.10
    environment:
      GATEWAY_DOMAIN: ${GATEWAY_DOMAIN:-localhost}
    ports: ["80:80", "443:443"]
    volumes:
      - ./deploy/Caddyfile:/etc/caddy/Caddyfile:ro
      - caddy:/data
    cap_drop: [ALL]
    cap_add: [NET_BIND_SERVICE]
    depends_on: [gateway]
    restart: unless-stopped

volumes:
  caddy:
