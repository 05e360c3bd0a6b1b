apiVersion: v1
kind: Namespace
metadata:
  annotations:
    example.com/owner: ann@example.com
  labels:
    cost.example.com/centre: "1001"
    env: prod
    team: checkout
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    example.com/owner: ann@example.com
  labels:
    app: api
    cost.example.com/centre: "1001"
    team: checkout
  name: api
  namespace: shop
spec:
  selector:
    matchLabels:
      app: api
  template:
    metadata:
      labels:
        app: api
    spec:
      containers:
      - image: registry.example.com/app
        name: app
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    example.com/owner: ann@example.com
  labels:
    cost.example.com/centre: "1001"
    team: checkout
  name: data
  namespace: shop
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Gi
