apiVersion: v2
name: gpdask
description: A gpdask cluster on the Dask operator, standing or for one command
version: 0.1.0
