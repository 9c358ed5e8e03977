apiVersion: apps/v1
kind: Deployment
metadata:
  name: vision-gateway-triton
spec:
  template:
    spec:
      initContainers:
        - name: models
          image: vision-gateway-weights
          args: [models, build, /models, --target, cpu]
          envFrom: [{ configMapRef: { name: vision-gateway-triton } }]
          # The build sizes Triton's threads by its own CPU limit, so keep this equal to Triton's.
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { cpu: "4", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models }
            - { name: tmp, mountPath: /tmp }
      containers:
        - name: triton
          image: vision-gateway-triton
          args:
            - tritonserver
            - --model-repository=/models
            - --model-control-mode=none
            # Its idle threads spin, so the nets share one pool, as large as the CPU limit.
            - --backend-config=onnxruntime,enable-global-threadpool=1
            - --backend-config=onnxruntime,intra_op_thread_count=4
          securityContext: { readOnlyRootFilesystem: false } # NVIDIA's entry point links CUDA's libraries
          volumeMounts: [{ name: models, mountPath: /models, readOnly: true }]
      volumes: [{ name: models, emptyDir: { sizeLimit: 1Gi } }]
