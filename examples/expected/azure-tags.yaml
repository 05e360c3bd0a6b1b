apiVersion: v1
kind: Namespace
metadata:
  name: azure
---
apiVersion: containerservice.azure.com/v1api20250801
kind: ManagedClustersAgentPool
metadata:
  annotations:
    taint.example.com/gpu: true:NoSchedule
  labels:
    cost.example.com/centre: "1002"
    team: research
  name: gpu
  namespace: azure
spec:
  count: 2
  nodeLabels:
    team: research
  nodeTaints:
  - gpu=true:NoSchedule
  tags:
    cost.example.com_centre: "1002"
    env: prod
    team: research
---
apiVersion: containerservice.azure.com/v1api20250801
kind: ManagedClustersAgentPool
metadata:
  labels:
    cluster.x-k8s.io/cluster-name: prod
    team: platform
  name: system
  namespace: azure
spec:
  count: 3
