# The rack's StatefulSet and its Pod get the datacenter's labels. The pod template stays as it is.
apiVersion: v1
kind: Namespace
metadata: {name: cassandra}
---
apiVersion: cassandra.datastax.com/v1beta1
kind: CassandraDatacenter
metadata:
  name: dc1
  namespace: cassandra
  labels: {team: storage, cost.example.com/centre: "1003"}
spec: {size: 1, racks: [{name: rack1}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dc1-rack1
  namespace: cassandra
  labels: {app.kubernetes.io/managed-by: cass-operator}
  ownerReferences:
  - {apiVersion: cassandra.datastax.com/v1beta1, kind: CassandraDatacenter, name: dc1, controller: true}
spec:
  selector: {matchLabels: {app: dc1-rack1}}
  template:
    metadata: {labels: {app: dc1-rack1}}
    spec: {containers: [{name: app, image: registry.example.com/app}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: dc1-rack1-0
  namespace: cassandra
  labels: {app: dc1-rack1, app.kubernetes.io/managed-by: cass-operator}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: dc1-rack1, controller: true}
spec: {containers: [{name: app, image: registry.example.com/app}]}
