#!/bin/sh
# Writes the TypeScript client's types from the OpenAPI document, and the playground's copy of the
# client. With --check, it fails if either is stale, and writes nothing.
set -eu
cd "$(dirname "$0")/../clients/typescript"
made=$(mktemp -d)
trap 'rm -r "$made"' EXIT

place() {
    if [ "${check:-}" ]; then
        cmp -s "$1" "$2" || { echo "$2 is stale; run: make client" >&2 && exit 1; }
    else
        cp "$1" "$2"
    fi
}

check=${1:-}
../../.venv/bin/python -c 'import json
from gateway.api.app import create_app
from gateway.settings import Settings
print(json.dumps(create_app(Settings()).openapi()))' >"$made/openapi.json"
node_modules/.bin/openapi-typescript "$made/openapi.json" --output "$made/schema.ts" >/dev/null
place "$made/schema.ts" src/schema.ts
npm run --silent bundle -- --outfile="$made/client.js" \
    --banner:js="// Made from clients/typescript by \`make client\`. Do not edit it."
place "$made/client.js" ../../gateway/web/client.js
