{{- if not .Values.job.arguments }}
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: {{ quote .Release.Name }}
spec:
  {{- include "gpdask.cluster" . | nindent 2 }}
{{- end }}
