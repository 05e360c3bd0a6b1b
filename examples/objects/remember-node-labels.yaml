# The label of worker-1 is saved. The Node worker-2 gets the label of its ConfigMap.
apiVersion: v1
kind: Namespace
metadata: {name: node-labels}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {example.com/rack: r7}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: worker-1, namespace: node-labels}
---
apiVersion: v1
kind: Node
metadata: {name: worker-2}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: worker-2
  namespace: node-labels
  labels: {example.com/rack: r9}
