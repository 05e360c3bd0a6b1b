apiVersion: v1
kind: Namespace
metadata:
  labels:
    cost.example.com/centre: "1001"
    env: prod
    team: checkout
  name: shop
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: VPC
metadata:
  name: main
  namespace: shop
spec:
  cidrBlocks:
  - 10.0.0.0/16
  tags:
  - key: Name
    value: main
  - key: cost:centre
    value: "1001"
  - key: namespace
    value: shop
  - key: team
    value: checkout
---
apiVersion: v1
kind: Namespace
metadata:
  name: sandbox
---
apiVersion: ec2.services.k8s.aws/v1alpha1
kind: VPC
metadata:
  name: trial
  namespace: sandbox
spec:
  cidrBlocks:
  - 10.1.0.0/16
  tags:
  - key: namespace
    value: sandbox
