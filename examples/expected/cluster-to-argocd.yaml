apiVersion: v1
kind: Namespace
metadata: {name: clusters}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: prod
  namespace: clusters
  labels: {env: prod, region: eu-west-1, addons.example.com/monitoring: enabled, team: platform}
---
apiVersion: v1
kind: Namespace
metadata: {name: argocd}
---
apiVersion: v1
kind: Secret
metadata:
  name: cluster-prod.example.com
  namespace: argocd
  labels:
    argocd.argoproj.io/secret-type: cluster
    cluster.x-k8s.io/cluster-name: prod
    env: prod
    region: eu-west-1
    addons.example.com/monitoring: enabled
---
apiVersion: v1
kind: Secret
metadata:
  name: repo-charts
  namespace: argocd
  labels: {argocd.argoproj.io/secret-type: repository}
