# One search on Kubernetes, with KubeRay 1.7: kubectl apply --filename cluster/rayjob.yaml
# First set the image (built from cluster/Dockerfile) and the entrypoint, and create the claim
# `rayimb`: a ReadWriteMany volume that stores the table, the run and its checkpoints.
# The GPU nodes need NVIDIA driver 580 or later. To continue a run after the head was lost, delete the
# RayJob and apply this file with the entrypoint `rayimb resume /shared/runs/first`.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rayimb-tune
spec:
  entrypoint: >-
    rayimb tune /shared/data.csv --target y --trials 200 --gpus-per-trial 0.25
    --out /shared/runs/first --storage /shared/checkpoints
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # The head's cores are reserved for the driver.
      template:
        spec:
          securityContext: &user
            runAsNonRoot: true
            fsGroup: 1000
          containers:
            - name: ray-head
              image: &image rayimb:0.1.0
              resources:
                requests: &head-size {cpu: "4", memory: 16Gi}
                limits: *head-size
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
          volumes: &volumes
            - name: shared
              persistentVolumeClaim: {claimName: rayimb}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                resources:
                  requests: &gpu-size {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
                  limits: *gpu-size
                volumeMounts: *mounts
            volumes: *volumes
      # The autoscaler adds these nodes when evaluations are queued.
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            containers:
              - name: ray-worker
                image: *image
                resources:
                  requests: &cpu-size {cpu: "16", memory: 32Gi}
                  limits: *cpu-size
                volumeMounts: *mounts
            volumes: *volumes
