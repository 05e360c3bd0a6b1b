# The rule adopts and updates env, and adds the display name and an annotation. Rancher's hash is not copied.
apiVersion: management.cattle.io/v3
kind: Cluster
metadata:
  name: c-m-4x7k2
  labels: {env: prod, objectset.rio.cattle.io/hash: b5f0c2a9}
  annotations: {example.com/owner: ann@example.com}
spec: {displayName: shop-eu}
---
apiVersion: v1
kind: Namespace
metadata: {name: fleet-default}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata:
  name: shop-eu
  namespace: fleet-default
  labels: {management.cattle.io/cluster-name: c-m-4x7k2, env: staging}
  managedFields:
  - manager: rancher
    operation: Update
    apiVersion: fleet.cattle.io/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels: {"f:management.cattle.io/cluster-name": {}, "f:env": {}}
