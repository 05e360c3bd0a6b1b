# Both Deployments get an owner and the default cost centre. api gets the Namespace's team, and search keeps its own.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: Checkout}
  annotations: {example.com/owner: ann@example.com}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec: {containers: [{name: app, image: registry.example.com/app}]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
  namespace: shop
  labels: {team: search}
spec:
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec: {containers: [{name: app, image: registry.example.com/app}]}
