# Put each Namespace's team in the pod templates of its workloads. A new workload is born with it. A later change would
# restart a Deployment's Pods, so it waits for the annotation metasync.dev/allow-rollout. A Job keeps what it was born with.
# Chart values: none
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: template-labels
spec:
  source: {apiVersion: v1, kind: Namespace}
  targets:
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: batch/v1, kind: Job}
  match: {by: Namespace}
  fields:
  - {to: spec.template.metadata.labels, include: [team]}
  admission: {}
---
# A CronJob has its template at another path.
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: template-labels-of-cronjobs
spec:
  source: {apiVersion: v1, kind: Namespace}
  targets:
  - {apiVersion: batch/v1, kind: CronJob}
  match: {by: Namespace}
  fields:
  - {to: spec.jobTemplate.spec.template.metadata.labels, include: [team]}
  admission: {}
