apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  namespace: shop
  annotations: {example.com/claim: shop/data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: search}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  namespace: search
  annotations: {example.com/claim: search/data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
