import gpdask as gp
from gpdask.io.stores import folder_at


def test_reports_join_their_results_on_s3(s3, markers, phenotypes):
    study = {"traits": "height", "folds": 2, "replicates": 1, "out": s3}
    results = gp.cross_validate(markers, phenotypes, ["gblup", "gaussian"], **study)
    assert gp.write_report(results) == f"{s3}/report.html"
    assert gp.write_report(s3, margin=0.05) == f"{s3}/report-2.html"
    folder = folder_at(s3)
    assert b"margin of 0.05" not in folder.read("report.html")
    assert b"margin of 0.05" in folder.read("report-2.html")
    assert folder.read("report-2-tables/pairs.csv").startswith(b"trait,model_a,model_b")
