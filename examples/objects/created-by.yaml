# This Namespace is older than the rule.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
