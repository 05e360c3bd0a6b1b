# These are older than the rules. Two of them allow a rollout, and the Job's template cannot change.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: checkout}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations: {metasync.dev/allow-rollout: always}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "app:1"}]}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  namespace: shop
  annotations: {metasync.dev/allow-rollout: always}
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec: {restartPolicy: Never, containers: [{name: main, image: "app:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  namespace: shop
  labels: {app: migrate}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: "app:1"}]}
