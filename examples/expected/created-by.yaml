apiVersion: v1
kind: Namespace
metadata:
  annotations:
    example.com/created-by: unknown
  name: shop
