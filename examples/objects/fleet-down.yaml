# A Node and a Namespace in the cluster prod get the env and region of its Cluster. The label team is not copied.
apiVersion: v1
kind: Namespace
metadata: {name: clusters}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: prod
  namespace: clusters
  labels: {env: prod, region: eu-west-1, team: platform}
---
apiVersion: v1
kind: Secret
metadata:
  name: prod-kubeconfig
  namespace: clusters
  labels: {cluster.x-k8s.io/cluster-name: prod}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  annotations: {metasync.dev/cluster: clusters/prod-kubeconfig}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations: {metasync.dev/cluster: clusters/prod-kubeconfig}
