apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
data:
  chat: "#checkout"
  email: checkout@example.com
kind: ConfigMap
metadata:
  name: contacts
  namespace: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    contact.example.com/chat: "#checkout"
    contact.example.com/email: checkout@example.com
  name: api
  namespace: shop
spec:
  selector:
    matchLabels:
      app: api
  template:
    metadata:
      labels:
        app: api
    spec:
      containers:
      - image: registry.example.com/app
        name: app
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    contact.example.com/chat: "#checkout"
    contact.example.com/email: checkout@example.com
  name: api
  namespace: shop
spec:
  ports:
  - port: 80
  selector:
    app: api
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
  namespace: search
spec:
  selector:
    matchLabels:
      app: indexer
  template:
    metadata:
      labels:
        app: indexer
    spec:
      containers:
      - image: registry.example.com/app
        name: app
