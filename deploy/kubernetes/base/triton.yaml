apiVersion: apps/v1
kind: Deployment
metadata:
  name: vision-gateway-triton
spec:
  selector: { matchLabels: { app.kubernetes.io/name: vision-gateway-triton } }
  strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }
  template:
    metadata: { labels: { app.kubernetes.io/name: vision-gateway-triton } }
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: triton
          image: vision-gateway-weights
          args: [triton, --host, 0.0.0.0]
          envFrom: [{ configMapRef: { name: vision-gateway-triton } }]
          env:
            - name: GATEWAY_TRITON_SECRET
              valueFrom: { secretKeyRef: { name: vision-gateway, key: triton-secret } }
          ports: [{ name: http, containerPort: 8000 }, { name: grpc, containerPort: 8001 }]
          startupProbe:
            httpGet: { path: /v2/health/ready, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 450
          readinessProbe:
            httpGet: { path: /v2/health/ready, port: http }
            timeoutSeconds: 5
          # The supervisor in the container restarts Triton, so this is for the supervisor itself.
          livenessProbe:
            httpGet: { path: /v2/health/live, port: http }
            timeoutSeconds: 5
            failureThreshold: 12
          lifecycle:
            # Cluster DNS may keep the old list of pods for 30 s.
            preStop: { exec: { command: [sleep, "35"] } }
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "4", memory: 4Gi } # its threads follow the CPU limit
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - { name: tmp, emptyDir: { sizeLimit: 2Gi } }
        - { name: shm, emptyDir: { medium: Memory, sizeLimit: 1Gi } }
---
# Headless, so that DNS gives each pod's address, and the gateway spreads its calls itself.
apiVersion: v1
kind: Service
metadata:
  name: vision-gateway-triton
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: vision-gateway-triton }
  ports: [{ name: grpc, port: 8001 }]
