apiVersion: v1
kind: Namespace
metadata:
  labels:
    team: checkout
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    metasync.dev/allow-rollout: always
  name: web
  namespace: shop
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
        team: checkout
    spec:
      containers:
      - image: app:1
        name: main
---
apiVersion: batch/v1
kind: CronJob
metadata:
  annotations:
    metasync.dev/allow-rollout: always
  name: report
  namespace: shop
spec:
  jobTemplate:
    spec:
      template:
        metadata:
          labels:
            team: checkout
        spec:
          containers:
          - image: app:1
            name: main
          restartPolicy: Never
  schedule: 0 3 * * *
---
apiVersion: batch/v1
kind: Job
metadata:
  labels:
    app: migrate
  name: migrate
  namespace: shop
spec:
  template:
    spec:
      containers:
      - image: app:1
        name: main
      restartPolicy: Never
