apiVersion: v1
kind: Namespace
metadata:
  name: finance
---
apiVersion: v1
data:
  blue: "1002"
  red: "1001"
kind: ConfigMap
metadata:
  name: cost-centres
  namespace: finance
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    example.com/cost-centre: "1001"
    team: red
  name: shop
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    team: green
  name: lab
