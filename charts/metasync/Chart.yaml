apiVersion: v2
name: metasync
description: Keeps the labels and annotations of Kubernetes objects in step
type: application
version: 0.2.0
appVersion: 0.2.0
# The suffix admits versions such as 1.31.2-eks-7f9249a.
kubeVersion: ">=1.29.0-0"
keywords: [operator, labels, annotations]
