# The Pod api gets the labels of its Node, except the host name. The Pod pending has no Node, and gets none.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels:
    kubernetes.io/hostname: worker-1
    node.kubernetes.io/instance-type: m7i.large
    example.com/rack: r12
    topology.kubernetes.io/region: eu-west-1
    topology.kubernetes.io/zone: eu-west-1a
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Pod
metadata: {name: api, namespace: shop}
spec:
  nodeName: worker-1
  containers: [{name: app, image: registry.example.com/app}]
---
apiVersion: v1
kind: Pod
metadata: {name: pending, namespace: shop}
spec: {containers: [{name: app, image: registry.example.com/app}]}
