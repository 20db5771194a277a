"""A study on a cluster: submit it, follow it from its folder, and write its report.

    python examples/cluster_study.py GENOTYPES PHENOTYPES OUT [--scheduler ADDRESS|DIR] [--quick]

The workers must see OUT, and GENOTYPES too if it is a store: use a shared disk or S3. Without
--scheduler, two workers start on this machine. To try it, `gpdask simulate --out DATA` writes
DATA/genotypes.zarr and DATA/phenotypes.csv. After any interruption, run it again to resume.
"""

import argparse
import time

from distributed import Client

import gpdask as gp


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("genotypes", "phenotypes", "out"):
        parser.add_argument(name)
    parser.add_argument("--scheduler", help="an address, or the folder of `gpdask slurm`")
    parser.add_argument("--quick", action="store_true", help="with few models and folds")
    options = parser.parse_args(arguments)
    models = ["gblup", "gaussian", *([] if options.quick else ["egblup", "bayesb"])]
    splits = {"folds": 3, "replicates": 1} if options.quick else {}

    if options.scheduler:
        client = gp.connect(options.scheduler)
    else:
        loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
        client = Client(n_workers=2, host="127.0.0.1", **loopback)
    with client:
        data = options.genotypes, options.phenotypes
        gp.submit(*data, models, out=options.out, client=client, **splits)
        # On a standing cluster this program could end here. What follows needs only the folder.
        run = gp.open_run(options.out)
        while (status := run.status()).state == "running":
            print(f"{status.done} of {status.total} fits")
            time.sleep(2)
        results = run.wait()

    print(gp.compare(results, margin=0.02))
    print("\nThe report is", gp.write_report(options.out, margin=0.02))
    return results


if __name__ == "__main__":
    main()
