apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gateway.yaml, triton.yaml, valkey.yaml, route.yaml, policies.yaml, scaling.yaml]
# Add settings in an overlay, with `behavior: merge`. A change rolls the pods.
configMapGenerator:
  - name: vision-gateway
    literals:
      - GATEWAY_TRITON_URL=dns://vision-gateway-triton:8001
      - GATEWAY_RATE_LIMIT_STORAGE=valkey://vision-gateway-valkey:6379
      - GATEWAY_ALLOWED_MODELS=preprocess_resnet50_ensemble,motion_ensemble
      - GATEWAY_WORKERS=1
  - name: vision-gateway-triton
    literals: [GATEWAY_PROFILE=accurate]
patches:
  - target: { kind: Deployment }
    patch: |-
      - { op: add, path: /spec/template/spec/automountServiceAccountToken, value: false }
      # A Service named `gateway` would set GATEWAY_PORT.
      - { op: add, path: /spec/template/spec/enableServiceLinks, value: false }
      - op: add
        path: /spec/template/spec/securityContext
        value: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      - op: add
        path: /spec/template/spec/containers/0/securityContext
        value: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
