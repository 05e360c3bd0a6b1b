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
  tags: {env: prod, team: research, cost.example.com_centre: "1002"}
  nodeLabels: {team: research}
  nodeTaints: ["gpu=true:NoSchedule"]
---
apiVersion: containerservice.azure.com/v1api20250801
kind: ManagedClustersAgentPool
metadata:
  name: system
  namespace: azure
  labels: {team: platform, cluster.x-k8s.io/cluster-name: prod}
spec: {count: 3}
