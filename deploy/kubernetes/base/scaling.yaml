apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vision-gateway
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app.kubernetes.io/name: vision-gateway } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vision-gateway-triton
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app.kubernetes.io/name: vision-gateway-triton } }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: vision-gateway
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: vision-gateway }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 100 } }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 600 } # a pod that stops ends its streams
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: vision-gateway-triton
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: vision-gateway-triton }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # Made by ../prometheus-adapter-values.yaml.
    - type: External
      external:
        metric: { name: mean_queue_seconds }
        target: { type: Value, value: 250m }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 600 }
