apiVersion: v1
kind: Namespace
metadata:
  labels:
    team: checkout
  name: shop
---
apiVersion: v1
kind: Namespace
metadata:
  name: lab
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    team: checkout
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
    spec:
      containers:
      - image: app:1
        name: main
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    owner: bob
  name: trial
  namespace: lab
spec:
  selector:
    matchLabels:
      app: trial
  template:
    metadata:
      labels:
        app: trial
    spec:
      containers:
      - image: app:1
        name: main
