apiVersion: v1
kind: Namespace
metadata:
  name: clusters
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  labels:
    addons.example.com/monitoring: enabled
    env: prod
    region: eu-west-1
    team: platform
  name: prod
  namespace: clusters
---
apiVersion: v1
kind: Namespace
metadata:
  name: argocd
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    addons.example.com/monitoring: enabled
    argocd.argoproj.io/secret-type: cluster
    cluster.x-k8s.io/cluster-name: prod
    env: prod
    region: eu-west-1
  name: cluster-prod.example.com
  namespace: argocd
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    argocd.argoproj.io/secret-type: repository
  name: repo-charts
  namespace: argocd
