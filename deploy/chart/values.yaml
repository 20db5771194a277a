# Built from deploy/Dockerfile. Required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

workers:
  replicas: 2
  # Each worker runs this many tasks at once, which share its kernels.
  cores: 4
  memory: 16Gi

scheduler:
  cores: 1
  memory: 4Gi

job:
  # With arguments of gpdask, such as [cv, panel.zarr, traits.csv, --model, gblup, --out, study],
  # the cluster runs that command and ends. Without any, it stands until it is uninstalled.
  arguments: []
  cores: 1
  memory: 8Gi

# A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and any other AWS_ variables.
s3Secret: ""
# A ReadWriteMany claim, which every pod gets as its working directory, /data.
volumeClaim: ""

# The network policy admits the operator from this namespace, so that it can retire workers.
operatorNamespace: dask-operator

user: 1000
group: 1000
serviceAccountName: ""
nodeSelector: {}
tolerations: []
