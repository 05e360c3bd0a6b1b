# Two claims of the same name each get an annotation that tells them apart.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: shop}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: search}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: search}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
