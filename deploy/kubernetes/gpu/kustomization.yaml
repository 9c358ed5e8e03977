apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: { kind: Deployment, name: vision-gateway }
    patch: |-
      - { op: replace, path: /spec/template/spec/initContainers/0/args/4, value: gpu }
      - { op: replace, path: /spec/template/spec/initContainers/1/args/8, value: "--backend-config=onnxruntime,intra_op_thread_count=1" }
      - op: replace
        path: /spec/template/spec/initContainers/1/resources
        value: { requests: { cpu: "6", memory: 8Gi }, limits: { memory: 16Gi, nvidia.com/gpu: 1 } }
      - { op: add, path: /spec/template/spec/containers/0/env/-, value: { name: GATEWAY_TRITON_CALLS, value: "8" } }
      - { op: replace, path: /spec/template/spec/volumes/3/emptyDir/sizeLimit, value: 2Gi }
      # A pod holds a whole GPU, so a rollout frees one before it takes one.
      - { op: add, path: /spec/strategy, value: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } }
  - target: { kind: HorizontalPodAutoscaler, name: vision-gateway }
    patch: |-
      - { op: replace, path: /spec/minReplicas, value: 1 }
