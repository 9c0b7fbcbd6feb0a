import pytest

import torchlean as tl
from torchlean.suite._instances import read_instances


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize(
    "text",
    [
        "größe,y\n1.5,2\n-3,0.25\n",
        "größe, y\r\n\r\n1.5, 2\r\n,\r\n-3,.25",
        "Cars, by size;\n\ngröße;y\n1,5;2\n-3;2,5E-1\n\n",
        'Title\n"größe"\t"y"\n1.5\t2\n-3\t0.25\n',
        "größe,y,\n1.5,2,\n-3,0.25,\n",
        "y,note,größe\n2,checked,1.5\n0.25,,-3\n",
        "größe;y\r1,5;2\r-3;0,25\r",
    ],
)
def test_every_spelling_gives_the_clean_files_table(tmp_path, text, encoding):
    (path := tmp_path / "a b#ü.csv").write_bytes(text.encode(encoding))
    assert tl.data.load_csv(path, ["größe", "y"]).tolist() == [[1.5, 2], [-3, 0.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n1,234;2\n1.5;2\n", "may separate thousands"),
        ("x,y\n1,?\n", "line 2, column y: a value is missing"),
        ("1,2\n3,4\n", "needs a header"),
        ("x,y\n1,5,2\n", "line 2 has 3 cells"),
    ],
)
def test_doubt_is_an_error(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(tl.InputError, match=message):
        tl.data.load_csv(tmp_path / "t.csv")


def test_a_list_of_instances_from_a_spreadsheet(tmp_path):
    (tmp_path / "i.csv").write_text("My suite;;\nONNX;VNNLIB;seconds\na,1.onnx;p.vnnlib;2,5\n")
    assert [row[:3] for row in read_instances(tmp_path / "i.csv")] == [
        ("a,1.onnx", "p.vnnlib", 2.5)
    ]
