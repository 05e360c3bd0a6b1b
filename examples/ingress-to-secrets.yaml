# Copy an Ingress's backup annotations to all of its TLS Secrets. Only the metadata of the Secrets is read.
# Chart values: values/ingress-to-secrets.yaml
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: ingress-to-secrets
spec:
  source: {apiVersion: networking.k8s.io/v1, kind: Ingress}
  targets:
  - {apiVersion: v1, kind: Secret, namespace: shop}
  match:
    by: Fields
    fields:
    - {source: "spec.tls[*].secretName", target: metadata.name}
    # A Secret that two Ingresses share gets the keys of both. A key on which they disagree is reported.
    multiple: Merge
  annotations: {include: ["backup.example.com/*"]}
  # Most Secrets belong to no Ingress.
  missingSourcePolicy: Ignore
