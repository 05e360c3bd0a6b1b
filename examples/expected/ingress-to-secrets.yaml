apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  namespace: shop
  annotations: {backup.example.com/schedule: daily}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  tls: [{secretName: web-tls}, {secretName: shared-tls}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: api
  namespace: shop
  annotations: {backup.example.com/keep: 30d}
spec:
  defaultBackend: {service: {name: api, port: {number: 80}}}
  tls: [{secretName: shared-tls}]
---
apiVersion: v1
kind: Secret
metadata:
  name: web-tls
  namespace: shop
  annotations: {backup.example.com/schedule: daily}
---
apiVersion: v1
kind: Secret
metadata:
  name: shared-tls
  namespace: shop
  annotations: {backup.example.com/schedule: daily, backup.example.com/keep: 30d}
---
apiVersion: v1
kind: Secret
metadata: {name: db-password, namespace: shop}
