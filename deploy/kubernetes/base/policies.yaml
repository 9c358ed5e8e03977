apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vision-gateway
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: vision-gateway } }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: { matchLabels: { vision-gateway/ingress: "true" } }
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }
      ports: [{ port: 8080 }]
  # Add a trace collector, or the hosts of GATEWAY_URL_HOSTS, if you use them.
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53 }]
    - to: [{ podSelector: { matchLabels: { app.kubernetes.io/name: vision-gateway-triton } } }]
      ports: [{ port: 8001 }]
    - to: [{ podSelector: { matchLabels: { app.kubernetes.io/name: vision-gateway-valkey } } }]
      ports: [{ port: 6379 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vision-gateway-triton
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: vision-gateway-triton } }
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: { matchLabels: { app.kubernetes.io/name: vision-gateway } } }]
      ports: [{ port: 8001 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vision-gateway-valkey
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: vision-gateway-valkey } }
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: { matchLabels: { app.kubernetes.io/name: vision-gateway } } }]
      ports: [{ port: 6379 }]
