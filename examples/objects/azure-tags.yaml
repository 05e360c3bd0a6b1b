# The pool gpu gets tags, a node label and a taint. The pool that belongs to Cluster API is passed over.
apiVersion: v1
kind: Namespace
metadata: {name: azure}
---
apiVersion: containerservice.azure.com/v1api20250801
kind: ManagedClustersAgentPool
metadata:
  name: gpu
  namespace: azure
  labels: {team: research, cost.example.com/centre: "1002"}
  annotations: {taint.example.com/gpu: "true:NoSchedule"}
spec:
  count: 2
  tags: {env: prod}
---
apiVersion: containerservice.azure.com/v1api20250801
kind: ManagedClustersAgentPool
metadata:
  name: system
  namespace: azure
  labels: {team: platform, cluster.x-k8s.io/cluster-name: prod}
spec: {count: 3}
