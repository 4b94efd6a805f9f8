# For KubeRay. The image is yours to build: Ray's, with `pip install` of this checkout. The cluster
# is deleted when the job ends, so the run goes to an object store, whose keys are in the secret.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rondel
spec:
  entrypoint: rondel train --seconds 600 --out s3://YOUR-BUCKET/runs/first
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the head runs the parameter server and the evaluator
      template:
        spec:
          containers:
            - name: head
              image: &image YOUR-REGISTRY/rondel:latest
              envFrom:
                - secretRef:
                    name: object-store-keys
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  requests: {cpu: "4", memory: 4Gi}
                  limits: {cpu: "4", memory: 4Gi}
