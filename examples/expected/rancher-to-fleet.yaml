apiVersion: management.cattle.io/v3
kind: Cluster
metadata:
  annotations:
    example.com/owner: ann@example.com
  labels:
    env: prod
    objectset.rio.cattle.io/hash: b5f0c2a9
  name: c-m-4x7k2
spec:
  displayName: shop-eu
---
apiVersion: v1
kind: Namespace
metadata:
  name: fleet-default
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata:
  annotations:
    example.com/owner: ann@example.com
  labels:
    env: prod
    management.cattle.io/cluster-display-name: shop-eu
    management.cattle.io/cluster-name: c-m-4x7k2
  name: shop-eu
  namespace: fleet-default
