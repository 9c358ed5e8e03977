#!/usr/bin/env bash
# Deploys the CPU form to a namespace of its own in kubectl's cluster, disturbs it under load, and
# removes it. It needs about 10 GiB, and images that the cluster can pull:
#   check-cluster.sh GATEWAY_IMAGE WEIGHTS_IMAGE
set -euo pipefail
[[ $# == 2 ]] || { sed -n '2,4s/^# //p' "$0" >&2 && exit 2; }
cd "$(dirname "$0")/.."
space=vision-gateway-check-$RANDOM folder=$(mktemp -d)
k() { kubectl --namespace "$space" "$@"; }
gateway=vision-gateway triton=vision-gateway-triton

cp -r deploy/kubernetes/base scripts/cluster_client.py tests/samples/apollo11_crew.jpg "$folder"
cat >"$folder/kustomization.yaml" <<YAML
resources: [base, client.yaml]
images:
  - { name: vision-gateway, newName: "$1" }
  - { name: vision-gateway-weights, newName: "$2" }
configMapGenerator:
  - { name: client, files: [cluster_client.py, apollo11_crew.jpg] }
patches:
  # The check scales by hand, needs no ingress, and fits on a small node.
  - { target: { kind: HTTPRoute|HorizontalPodAutoscaler }, patch: '{ \$patch: delete, kind: Any, metadata: { name: any } }' }
  - target: { kind: Deployment }
    patch: |-
      - { op: add, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 50m }
      - { op: add, path: /spec/template/spec/containers/0/imagePullPolicy, value: IfNotPresent }
YAML
cat >"$folder/client.yaml" <<YAML
apiVersion: v1
kind: Pod
metadata: { name: client }
spec:
  terminationGracePeriodSeconds: 0
  securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
  containers:
    - name: client
      image: vision-gateway
      imagePullPolicy: IfNotPresent
      command: [sleep, "3600"]
      env: [{ name: KEY, valueFrom: { secretKeyRef: { name: vision-gateway, key: api-keys } } }]
      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      volumeMounts: [{ name: client, mountPath: /client }]
  volumes: [{ name: client, configMap: { name: client } }]
YAML

client() { k exec client -- python3 /client/cluster_client.py "$@"; }
settled() { for name; do k rollout status "deployment/$name" --timeout 10m >/dev/null; done; }
step() { echo "$(date +%T) $*"; }

kubectl create namespace "$space"
trap 'kubectl delete namespace "$space" --wait=false; rm -r "$folder"' EXIT
kubectl label namespace "$space" vision-gateway/ingress=true pod-security.kubernetes.io/enforce=restricted
k create secret generic vision-gateway \
    --from-literal=api-keys="$(openssl rand -hex 32)" --from-literal=triton-secret="$(openssl rand -hex 32)"
k apply -k "$folder"
settled $triton $gateway vision-gateway-valkey
k wait pod/client --for condition=Ready --timeout 5m

client load &
load=$!
client started
step "Scaling both from 1 to 2"
k scale deployment $gateway $triton --replicas 2
settled $gateway $triton
client spread
step "Killing a Triton pod"
k delete "$(k get pods -l app.kubernetes.io/name=$triton -o name | sed -n 1p)" --grace-period 0 --force
sleep 5
settled $triton
client spread
step "Rolling both"
k rollout restart deployment $gateway $triton
settled $gateway $triton
client spread
client stop
wait $load
client policy
echo "The cluster passes."
