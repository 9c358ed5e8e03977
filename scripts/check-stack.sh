#!/usr/bin/env bash
# Brings the compose stack up, and checks a photo, a stream, keys, and that it heals.
#
#   check-stack.sh [--no-build] [--with OVERRIDE]... [CHECK]...     such as: --with nvidia-cpu keys
#
# It needs only Docker with Compose. It runs a copy of the files under a name and a port of its own,
# so your stack and your gateway.env are left alone. Only the volume of weights is kept afterwards.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
project=vision-gateway-check
build=--build
files=(-f docker-compose.yml)
checks=()
while (($#)); do
    case $1 in
    --no-build) build=--no-build ;;
    --with) files+=(-f "deploy/compose.$2.yml") && shift ;;
    *) checks+=("$1") ;;
    esac
    shift
done
((${#checks[@]})) || checks=(serving privacy keys no_keys killed frozen replaced)

program=(docker compose)
docker compose version >/dev/null 2>&1 || program=(docker-compose)
compose() { "${program[@]}" --project-name $project "${files[@]}" "$@"; }
up() { compose up --detach --no-build "$@" >>log 2>&1 || fail "up $* failed"; }
fail() { echo "FAILED: $*" >&2 && exit 1; }

# From a container beside the stack, as a client on its network would.
client() {
    docker run --rm --interactive --no-healthcheck --network "${network:-${project}_default}" \
        --env GATEWAY_URL="${url:-http://gateway:8080}" --env GATEWAY_API_KEY="$key" \
        --volume "$root/tests/samples:/samples:ro" --entrypoint python vision-gateway - "$@" \
        <"$root/scripts/stack_client.py" || fail "$*"
}

# Signals the service's main process, or those whose command holds a word. It is done from inside,
# because Docker takes `docker kill` for the operator's wish, and does not restart the container.
signal() {
    compose exec -T "$1" python3 -c '
import os, psutil, signal, sys
name, word = sys.argv[1:]
found = psutil.Process(1).children(recursive=bool(word))
found = [process for process in found if word in " ".join(process.cmdline())]
print(len(found), flush=True)
for process in found:
    process.send_signal(signal.Signals[name])' "$2" "${3:-}" >signalled || true
    grep -q '^[1-9]' signalled || fail "$1 has no process ${3:-}"
}

heals() {
    local began=$SECONDS
    client photo
    echo "  $1: healed in $((SECONDS - began)) s"
}

check_serving() {
    client photo stream shared-memory
    compose exec -T triton test ! -e /models/resnet50 || fail "gateway.env did not reach models"
}

check_privacy() {
    local published triton address
    published=$(compose port gateway 8080)
    [[ $published == 127.0.0.1:* ]] || fail "the gateway is published on $published"
    triton=$(compose ps --quiet triton)
    address=$(docker inspect -f '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' "$triton")
    url=$address:8000 client unreachable
    if [[ $(uname) == Linux ]]; then
        network=host url=http://$published client photo
        network=host url=$address:8000 client unreachable
    fi
    for service in models triton; do
        [[ $(docker inspect "$(compose ps --all --quiet $service)") != *$key* ]] ||
            fail "the key reached $service"
    done
}

check_keys() {
    client needs-key
    GATEWAY_API_KEYS='' up --no-deps gateway
    client photo needs-key
    GATEWAY_API_KEYS=a-key-from-the-shell up --no-deps gateway
    key=a-key-from-the-shell client photo needs-key
    up --no-deps gateway
    client photo
}

check_no_keys() {
    mv gateway.env keyed.env
    up --no-deps gateway
    key='' client photo stream local-only
    [[ $(uname) != Linux ]] ||
        key='' network=host url=http://$(compose port gateway 8080) client photo local-only
    mv keyed.env gateway.env
    up --no-deps gateway
}

check_killed() {
    signal triton SIGKILL triton_python_backend_stub && heals "Triton's models killed"
    signal triton SIGKILL && heals "triton killed"
    signal gateway SIGKILL && heals "gateway killed"
}

check_frozen() {
    signal triton SIGSTOP tritonserver && heals "Triton frozen"
    signal triton SIGSTOP triton && heals "all of triton frozen"
    signal gateway SIGSTOP && heals "gateway frozen"
}

check_replaced() {
    for service in triton gateway; do
        compose rm --stop --force $service >>log 2>&1
        up --no-deps $service
        heals "$service replaced"
    done
    client stream shared-memory
}

finish() {
    (($? == 0)) || { cat log && compose logs --tail 40; } >&2
    compose down --timeout 5 >/dev/null 2>&1
    docker volume rm ${project}_models ${project}_shm >/dev/null 2>&1 || true
    rm -rf "$copy"
}

copy=$(mktemp -d)
cd "$root"
cp -R .dockerignore Dockerfile LICENSE README.md constraints.txt docker-compose.yml pyproject.toml \
    deploy gateway model_repository "$copy"
cd "$copy"
unset "${!GATEWAY_@}"
export GATEWAY_PORT=0
key=a-key-from-the-file-$RANDOM
printf '%s\n' "GATEWAY_API_KEYS=$key" GATEWAY_CLASSIFIER=false >gateway.env
touch log
trap finish EXIT

compose up --detach $build
client photo
for check in "${checks[@]}"; do
    echo "Checking $check"
    "check_$check"
done
echo "The stack passes."
