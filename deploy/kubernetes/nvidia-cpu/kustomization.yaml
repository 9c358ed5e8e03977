# NVIDIA's Triton in place of ours, for its newer security fixes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches: [{ path: triton.yaml }]
