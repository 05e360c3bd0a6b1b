apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  annotations:
    backup.example.com/schedule: daily
  name: web
  namespace: shop
spec:
  defaultBackend:
    service:
      name: web
      port:
        number: 80
  tls:
  - secretName: web-tls
  - secretName: shared-tls
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  annotations:
    backup.example.com/keep: 30d
  name: api
  namespace: shop
spec:
  defaultBackend:
    service:
      name: api
      port:
        number: 80
  tls:
  - secretName: shared-tls
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    backup.example.com/schedule: daily
  name: web-tls
  namespace: shop
---
apiVersion: v1
kind: Secret
metadata:
  annotations:
    backup.example.com/keep: 30d
    backup.example.com/schedule: daily
  name: shared-tls
  namespace: shop
---
apiVersion: v1
kind: Secret
metadata:
  name: db-password
  namespace: shop
