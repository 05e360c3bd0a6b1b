apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    example.com/claim: shop/data
  name: data
  namespace: shop
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    example.com/claim: search/data
  name: data
  namespace: search
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Gi
