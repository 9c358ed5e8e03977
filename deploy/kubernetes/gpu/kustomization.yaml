apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../nvidia-cpu]
configMapGenerator:
  - { name: vision-gateway, behavior: merge, literals: [GATEWAY_WORKERS=2] }
patches:
  - target: { kind: Deployment, name: vision-gateway-triton }
    patch: |-
      - { op: replace, path: /spec/template/spec/initContainers/0/args/4, value: gpu }
      - { op: replace, path: /spec/template/spec/containers/0/args/4, value: "--backend-config=onnxruntime,intra_op_thread_count=1" }
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: { requests: { cpu: "6", memory: 8Gi }, limits: { memory: 16Gi, nvidia.com/gpu: 1 } }
      - { op: add, path: /spec/template/spec/tolerations, value: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }] }
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: vision-gateway-triton }
      spec: { template: { spec: { volumes: [{ name: shm, emptyDir: { sizeLimit: 2Gi } }] } } }
  # Two pods of two workers decode for one GPU. The workers share their metrics in /dev/shm.
  - target: { kind: Deployment, name: vision-gateway }
    patch: |-
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value: { requests: { cpu: "2", memory: 2Gi }, limits: { memory: 8Gi } }
  - target: { kind: HorizontalPodAutoscaler, name: vision-gateway-triton }
    patch: |-
      - { op: replace, path: /spec/minReplicas, value: 1 }
