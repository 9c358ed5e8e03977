apiVersion: apps/v1
kind: Deployment
metadata:
  name: vision-gateway
spec:
  selector: { matchLabels: { app.kubernetes.io/name: vision-gateway } }
  strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } }
  template:
    metadata: { labels: { app.kubernetes.io/name: vision-gateway } }
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: gateway
          image: vision-gateway
          args: [serve]
          envFrom: [{ configMapRef: { name: vision-gateway } }]
          env:
            - name: GATEWAY_API_KEYS
              valueFrom: { secretKeyRef: { name: vision-gateway, key: api-keys } }
            - name: GATEWAY_TRITON_SECRET
              valueFrom: { secretKeyRef: { name: vision-gateway, key: triton-secret } }
          ports: [{ name: http, containerPort: 8080 }]
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } } # until the ingress stops sending
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 4Gi } # what the default limits let one worker hold
          volumeMounts: [{ name: spool, mountPath: /tmp }]
      volumes:
        - { name: spool, emptyDir: { sizeLimit: 5Gi } } # GATEWAY_MAX_SPOOLED_BYTES, and a quarter
---
apiVersion: v1
kind: Service
metadata:
  name: vision-gateway
spec:
  selector: { app.kubernetes.io/name: vision-gateway }
  ports: [{ name: http, port: 80, targetPort: http }]
