# The Deployment and the claim get two labels and an annotation from their Namespace. The label env is not copied.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: checkout, cost.example.com/centre: "1001", env: prod}
  annotations: {example.com/owner: ann@example.com}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: shop
  labels: {app: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec: {containers: [{name: app, image: registry.example.com/app}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: shop}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
