apiVersion: v1
kind: Node
metadata:
  labels:
    example.com/rack: r12
    kubernetes.io/hostname: worker-1
    node.kubernetes.io/instance-type: m7i.large
    topology.kubernetes.io/region: eu-west-1
    topology.kubernetes.io/zone: eu-west-1a
  name: worker-1
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    example.com/rack: r12
    node.kubernetes.io/instance-type: m7i.large
    topology.kubernetes.io/region: eu-west-1
    topology.kubernetes.io/zone: eu-west-1a
  name: api
  namespace: shop
spec:
  containers:
  - image: registry.example.com/app
    name: app
  nodeName: worker-1
---
apiVersion: v1
kind: Pod
metadata:
  name: pending
  namespace: shop
spec:
  containers:
  - image: registry.example.com/app
    name: app
