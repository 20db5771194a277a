"""Kubernetes without nodes: pods are created, and `run_pod` plays the kubelet's part."""

import base64
import json
import os
import re
import secrets
import sys
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.integration.services import OUTSIDE, run, running, wait_for


@contextmanager
def control_plane(folder):
    """etcd, the API server, the controllers and the Dask operator, for KUBECONFIG in `folder`."""
    key, token, authority = folder / "key", secrets.token_hex(), folder / "certs/apiserver.crt"
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    private = rsa.generate_private_key(65537, 2048)
    key.write_bytes(private.private_bytes(*pem, serialization.NoEncryption()))
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": str(authority)}
    configuration = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(configuration))
    etcd = "http://127.0.0.1:2379"
    with ExitStack() as stack:

        def start(name, *command, **options):
            flags = [f"--{flag.replace('_', '-')}={value}" for flag, value in options.items()]
            stack.enter_context(running(folder / f"{name}.log", *(command or [name]), *flags))

        start(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls="http://127.0.0.1:2380",
            unsafe_no_fsync="true",
        )
        start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address=OUTSIDE,
            cert_dir=folder / "certs",
            token_auth_file=folder / "tokens",
            authorization_mode="RBAC",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_account_issuer="https://127.0.0.1",
            service_cluster_ip_range="10.96.0.0/24",
        )
        wait_for("the API server", lambda: succeeds("get", "--raw=/readyz"))
        package = Path(find_spec("dask_kubernetes").origin).parent
        kubectl("create", "-f", package / "operator/deployment/helm/dask-kubernetes-operator/crds")
        wait_for("Dask's kinds", lambda: succeeds("get", "daskjobs,daskclusters,daskworkergroups"))
        start(
            "kube-controller-manager",
            kubeconfig=folder / "kubeconfig",
            secure_port=0,
            leader_elect="false",
            controllers="deployment,replicaset,serviceaccount,garbagecollector",
            root_ca_file=authority,
        )
        operator = "run", "-m", "dask_kubernetes.operator.controller", "--all-namespaces"
        start("operator", sys.executable, "-m", "kopf", *operator, "--standalone")
        wait_for("a service account", lambda: succeeds("get", "serviceaccount", "default"))
        yield


def kubectl(*arguments):
    return run("kubectl", *arguments).stdout


def succeeds(*arguments):
    return not run("kubectl", *arguments, check=False).returncode


def get(*arguments):
    return json.loads(kubectl("get", *arguments, "--output=json"))


def run_pod(pod, folder):
    """The pod's command as a local process, with the variables of the pod and its secrets only."""
    (container,) = pod["spec"]["containers"]
    variables = {}
    for source in container.get("envFrom", []):
        secret = get("secret", source["secretRef"]["name"])["data"]
        variables |= {name: base64.b64decode(value).decode() for name, value in secret.items()}
    for entry in container["env"]:
        field = entry.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
        variables[entry["name"]] = {None: entry.get("value"), "status.podIP": OUTSIDE}[field]

    def expand(word):
        return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], "$"), word)

    of_image = ("PATH", "HOME", "PYTHONPATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    image = {name: os.environ[name] for name in of_image if name in os.environ}
    log = folder / f"{pod['metadata']['name']}.log"
    return running(log, *map(expand, container["command"]), env=image | variables, cwd=folder)


@contextmanager
def service_names(folder, *services):
    """The cluster's DNS, as a hosts file that only the tests' mount namespace sees."""
    names = (f"{name}.default {name}.default.svc.cluster.local" for name in services)
    (folder / "hosts").write_text(
        f"{Path('/etc/hosts').read_text()}\n{OUTSIDE} {' '.join(names)}\n"
    )
    run("mount", "--bind", folder / "hosts", "/etc/hosts")
    try:
        yield
    finally:
        run("umount", "/etc/hosts")
