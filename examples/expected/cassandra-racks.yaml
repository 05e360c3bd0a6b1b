apiVersion: v1
kind: Namespace
metadata:
  name: cassandra
---
apiVersion: cassandra.datastax.com/v1beta1
kind: CassandraDatacenter
metadata:
  labels:
    cost.example.com/centre: "1003"
    team: storage
  name: dc1
  namespace: cassandra
spec:
  racks:
  - name: rack1
  size: 1
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  labels:
    app.kubernetes.io/managed-by: cass-operator
    cost.example.com/centre: "1003"
    team: storage
  name: dc1-rack1
  namespace: cassandra
  ownerReferences:
  - apiVersion: cassandra.datastax.com/v1beta1
    controller: true
    kind: CassandraDatacenter
    name: dc1
spec:
  selector:
    matchLabels:
      app: dc1-rack1
  template:
    metadata:
      labels:
        app: dc1-rack1
    spec:
      containers:
      - image: registry.example.com/app
        name: app
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    app: dc1-rack1
    app.kubernetes.io/managed-by: cass-operator
    cost.example.com/centre: "1003"
    team: storage
  name: dc1-rack1-0
  namespace: cassandra
  ownerReferences:
  - apiVersion: apps/v1
    controller: true
    kind: StatefulSet
    name: dc1-rack1
spec:
  containers:
  - image: registry.example.com/app
    name: app
