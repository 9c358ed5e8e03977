# For the Gateway API. In an overlay, name your cluster's Gateway, which holds the certificate.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: vision-gateway
spec:
  parentRefs: [{ name: public }]
  hostnames: [vision.example.com]
  rules:
    - backendRefs: [{ name: vision-gateway, port: 80 }]
      timeouts: { request: 0s } # none: streams and videos run long, and we set our own deadlines
