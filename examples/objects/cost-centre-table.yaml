# The Namespace shop gets its team's cost centre. The team green is not in the table, so lab gets none.
apiVersion: v1
kind: Namespace
metadata: {name: finance}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cost-centres, namespace: finance}
data: {red: "1001", blue: "1002"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {team: red}
---
apiVersion: v1
kind: Namespace
metadata:
  name: lab
  labels: {team: green}
