# Someone has labelled both Deployments by hand. That in lab keeps its owner, since its Namespace has no team.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: checkout}
---
apiVersion: v1
kind: Namespace
metadata: {name: lab}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels: {Team: Checkout, owner: ann}
  managedFields:
  - manager: kubectl-label
    operation: Update
    apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels: {"f:Team": {}, "f:owner": {}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "app:1"}]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trial
  namespace: lab
  labels: {owner: bob}
  managedFields:
  - manager: kubectl-label
    operation: Update
    apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels: {"f:owner": {}}
spec:
  selector: {matchLabels: {app: trial}}
  template:
    metadata: {labels: {app: trial}}
    spec: {containers: [{name: main, image: "app:1"}]}
