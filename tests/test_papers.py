import json

import pytest


@pytest.mark.parametrize(("paper", "named"), [("li-2011", "kddcup.data_10_percent.gz"), ("wang-2023", "UNSW Canberra")])
def test_a_missing_file_gets_its_name_and_publisher(cli, write, paper, named):
    result = cli("reproduce", paper, "--data", write("a,b\n1,2\n").parent)
    assert result.status == 2
    assert named in result.err


def test_li_2011(cli, data, tmp_path, browse):
    (tmp_path / "nameless").symlink_to(data / "kddcup99/kddcup.data_10_percent.gz")
    (tmp_path / "larger").symlink_to(data / "kddcup99/corrected.gz")
    report = tmp_path / "li.html"
    result = json.loads(cli("reproduce", "li-2011", "--data", tmp_path, "--quick", "--json", "--report", report).out)
    assert result["distinct_rows"] == 145_586
    for trainer in ("rprop", "cg", "lm"):
        smurf = result["attacks"]["smurf"]["pca"][trainer]
        assert smurf["false_alarm_rate"]["mean"] < 0.01
        assert smurf["miss_rate"]["mean"] < 0.02
    assert browse(report).charts == 5


def test_wang_2023(cli, data, tmp_path, browse):
    report = tmp_path / "wang.html"
    result = json.loads(cli("reproduce", "wang-2023", "--data", data, "--quick", "--json", "--report", report).out)
    binary = result["data_sets"]["UNSW-NB15"]["binary"]
    assert binary["pca-delm-linear"]["accuracy"] == pytest.approx(0.7349, abs=0.03)
    assert binary["pca-delm"]["accuracy"] > 0.78
    page = browse(report)
    assert page.charts == 4
    assert "(0.7349)" in page.text
