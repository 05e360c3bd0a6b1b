apiVersion: v1
kind: Namespace
metadata:
  annotations:
    example.com/owner: ann@example.com
  labels:
    team: Checkout
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    cost-centre: unallocated
    owner: ann_example.com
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
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    cost-centre: unallocated
    owner: ann_example.com
    team: search
  name: search
  namespace: shop
spec:
  selector:
    matchLabels:
      app: search
  template:
    metadata:
      labels:
        app: search
    spec:
      containers:
      - image: registry.example.com/app
        name: app
