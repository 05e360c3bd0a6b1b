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
  labels: {team: red, example.com/cost-centre: "1001"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: lab
  labels: {team: green}
