{{- /* Whoever reaches a scheduler or a worker can run code on it. */ -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote .Release.Name }}
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: {{ quote .Release.Name }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: {{ quote .Release.Name }}
    - from:
        - podSelector:
            matchLabels:
              gpdask/client-of: {{ quote .Release.Name }}
      ports:
        - port: 8786
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote .Values.operatorNamespace }}
          podSelector:
            matchLabels:
              app.kubernetes.io/name: dask-kubernetes-operator
      ports:
        - port: 8786
        - port: 8787
