# The rate limit's counts. They are kept only in memory, so a restart begins a new window.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vision-gateway-valkey
spec:
  selector: { matchLabels: { app.kubernetes.io/name: vision-gateway-valkey } }
  strategy: { type: Recreate } # two at once would each count a part
  template:
    metadata: { labels: { app.kubernetes.io/name: vision-gateway-valkey } }
    spec:
      containers:
        - name: valkey
          image: valkey/valkey:8-alpine
          command: [valkey-server, --save, "", --protected-mode, "no", --maxmemory, 128mb]
          ports: [{ name: valkey, containerPort: 6379 }]
          readinessProbe: { tcpSocket: { port: valkey } }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 256Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: vision-gateway-valkey
spec:
  selector: { app.kubernetes.io/name: vision-gateway-valkey }
  ports: [{ name: valkey, port: 6379 }]
