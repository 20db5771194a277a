import json
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest

import gpdask as gp
from gpdask.io.stores import folder_at
from tests.integration.control_plane import control_plane, get, kubectl, run_pod, service_names
from tests.integration.services import (
    GPDASK,
    OUTSIDE,
    assert_same_study,
    listens,
    run,
    wait_for,
)

CHART = Path(__file__).parents[2] / "deploy/chart"
VALUES = {"image": "gpdask:test", "s3Secret": "s3", "workers": {"cores": 1, "memory": "2Gi"}}


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory, minio):
    folder = tmp_path_factory.mktemp("kubernetes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(folder / "kubeconfig"))
        patch.setenv("KUBECACHEDIR", str(folder / "cache"))
        with control_plane(folder), service_names(folder, "standing-scheduler", "once-scheduler"):
            # The API server now refuses any pod that could run as root or gain privileges.
            policy = "pod-security.kubernetes.io/enforce=restricted"
            kubectl("label", "namespace", "default", policy)
            keys = [f"--from-literal={name}={value}" for name, value in minio.items()]
            kubectl("create", "secret", "generic", "s3", *keys)
            yield


def helm(verb, name, *options, check=True, **values):
    arguments = verb, name, CHART, "--values=-", *options
    return run("helm", *arguments, input=json.dumps(VALUES | values), check=check)


def pods(release, count):
    def listed():
        found = get("pods", f"--selector=dask.org/cluster-name={release}")["items"]
        return len(found) == count and sorted(found, key=lambda pod: pod["metadata"]["name"])

    return wait_for(f"{count} pods", listed)


def test_a_standing_cluster_runs_studies_and_shrinks(kubernetes, s3, markers, phenotypes, tmp_path):
    helm("install", "standing", volumeClaim="panels")
    created = pods("standing", 3)
    assert get("service", "standing-scheduler")["spec"]["type"] == "ClusterIP"
    policy = get("networkpolicy", "standing")["spec"]
    for pod in created:
        assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    peers = [peer for rule in policy["ingress"] for peer in rule["from"]]
    assert len(peers) == 3 and all(peer["podSelector"]["matchLabels"] for peer in peers)
    assert "dummy" not in json.dumps(created)

    gp.import_genotypes(markers, f"{s3}/panel.zarr")
    phenotypes.to_csv(tmp_path / "traits.csv")
    with ExitStack() as stack:
        for pod in created:
            stack.enter_context(run_pod(pod, tmp_path))
        wait_for("the scheduler", lambda: listens(8786))
        (scheduler,) = created[-1]["spec"]["containers"]
        ports = {port["name"]: port["containerPort"] for port in scheduler["ports"]}
        probe = scheduler["readinessProbe"]["httpGet"]
        url = f"http://{OUTSIDE}:{ports[probe['port']]}{probe['path']}"
        assert urllib.request.urlopen(url, timeout=30).status == 200
        study = f"{s3}/panel.zarr", tmp_path / "traits.csv", "--model=gblup", f"--out={s3}/study"
        run(*GPDASK, "cv", *study, "--scheduler=tcp://127.0.0.1:8786")  # As a forwarded port is.

        with gp.connect("tcp://127.0.0.1:8786") as client:
            client.wait_for_workers(2, timeout=120)
            helm("upgrade", "standing", "--reuse-values", "--set=workers.replicas=1")
            kept, _ = pods("standing", 2)
            (worker,) = client.scheduler_info()["workers"].values()
        assert kept["metadata"]["name"].startswith(worker["name"])
        assert (worker["nthreads"], worker["memory_limit"]) == (1, 2**31)
    assert_same_study(gp.open_results(f"{s3}/study"), gp.cross_validate(markers, phenotypes))
    run("helm", "uninstall", "standing")
    wait_for("the cluster to go", lambda: not get("daskclusters")["items"])


def test_a_job_runs_one_study_and_ends(kubernetes, s3, markers, phenotypes, tmp_path):
    trait = "yield, $(AWS_SECRET_ACCESS_KEY) $$ 'in': \"t/ha\""
    phenotypes = phenotypes.rename(columns={"yield": trait})
    gp.import_genotypes(markers, f"{s3}/panel.zarr")
    folder_at(s3).create("traits.csv", phenotypes.to_csv().encode())
    arguments = ["cv", f"{s3}/panel.zarr", f"{s3}/traits.csv", "--model", "gblup"]
    arguments += ["--trait", trait, "--seed", 20240101, "--out", f"{s3}/study"]
    workers = VALUES["workers"] | {"replicas": 1}
    helm("install", "once", job={"arguments": arguments}, workers=workers)
    worker, runner, scheduler = pods("once", 3)
    assert runner["spec"]["restartPolicy"] == "Never"
    with (
        run_pod(runner, tmp_path) as job,
        run_pod(worker, tmp_path),
        run_pod(scheduler, tmp_path),
    ):
        assert job.wait(240) == 0
    expected = gp.cross_validate(markers, phenotypes, traits=trait, seed=20240101)
    assert_same_study(gp.open_results(f"{s3}/study"), expected)

    succeeded = json.dumps({"status": {"phase": "Succeeded"}})
    kubectl("patch", "pod", "once-runner", "--subresource=status", f"--patch={succeeded}")
    wait_for("the job", lambda: get("daskjob", "once")["status"]["jobStatus"] == "Successful")
    wait_for("its cluster to go", lambda: not get("daskclusters")["items"])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("a", {"image": ""}, "Set image"),
        ("a", {"imagePullPolicy": "Sometimes"}, "imagePullPolicy"),
        ("a", {"worker": {"replicas": 3}}, "worker"),
        ("a", {"workers": {"memory": "16GB"}}, "memory"),
        ("a", {"user": 0}, "user"),
        ("a", {"job": {"arguments": ["cv", "--detach"]}}, "leave out --detach"),
        ("2024.rice", {}, "must start with a letter"),
    ],
)
def test_values_that_would_stall_are_refused(name, values, message):
    refusal = helm("template", name, check=False, **values)
    assert refusal.returncode and message in refusal.stderr
