apiVersion: v1
kind: Namespace
metadata:
  name: node-labels
---
apiVersion: v1
kind: Node
metadata:
  labels:
    example.com/rack: r7
  name: worker-1
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    example.com/rack: r7
  name: worker-1
  namespace: node-labels
---
apiVersion: v1
kind: Node
metadata:
  labels:
    example.com/rack: r9
  name: worker-2
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    example.com/rack: r9
  name: worker-2
  namespace: node-labels
