#!/bin/sh
# Checks the deployment files with their own tools, none of which needs Docker running.
# It needs docker-compose (or docker compose), kubectl, promtool, caddy, actionlint and shellcheck.
set -eu
cd "$(dirname "$0")/.."
compose=$(command -v docker-compose || echo docker compose)

export RENDER_GID=104
for hardware in "" nvidia-cpu gpu jetson "gpu jetson"; do
    for extras in "" tls monitoring fast watch "tls monitoring fast watch"; do
        set -- -f docker-compose.yml
        for name in $hardware $extras; do set -- "$@" -f "deploy/compose.$name.yml"; done
        $compose "$@" config --quiet
    done
done
for form in base nvidia-cpu gpu; do kubectl kustomize "deploy/kubernetes/$form" >/dev/null; done
promtool check config --syntax-only deploy/monitoring/prometheus.yml
promtool check rules deploy/monitoring/alerts.yml
GATEWAY_DOMAIN=localhost caddy adapt --config deploy/Caddyfile >/dev/null
actionlint
shellcheck scripts/check-*.sh deploy/*.sh
echo "The deployment files pass."
