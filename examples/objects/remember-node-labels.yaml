# The label is saved, and does not flow back to the Node that has it.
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
