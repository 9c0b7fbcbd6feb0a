import csv
import io
import warnings

import numpy as np
import pytest
from draws import Draw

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


def load(tmp_path, text, *header, **options):
    (tmp_path / "t.csv").write_text(text)
    return tl.data.load_csv(tmp_path / "t.csv", *header, **options).tolist()


@pytest.mark.parametrize(
    ("text", "decimal", "other"),
    [("a\tb\n18\t3,504\n15\t950\n", ",", "."), ("a;b\n18;3.504\n15;950\n", ".", ",")],
)
def test_a_mark_that_may_separate_thousands_must_be_named(tmp_path, text, decimal, other):
    with pytest.raises(
        tl.InputError, match=r"line 2, column b: .*may separate thousands.*decimal="
    ):
        load(tmp_path, text)
    assert load(tmp_path, text, decimal=other) == [[18, 3504], [15, 950]]
    assert load(tmp_path, text, decimal=decimal)[0][1] == pytest.approx(3.504)
    assert load(tmp_path, text, ["a"]) == [[18], [15]]


@pytest.mark.parametrize(
    ("text", "options", "table"),
    [
        ("a;b\n1,125;2\n0,250;3\n", {}, [[1.125, 2], [0.25, 3]]),
        ("a\tb\n1.125\t2.5\n", {}, [[1.125, 2.5]]),
        ("a,b\n1.125,2\n", {}, [[1.125, 2]]),
        ("a;b\n1.234.567,5;2\n", {"decimal": ","}, [[1234567.5, 2]]),
        ('a,b\n"3,504",2.5\n', {"decimal": "."}, [[3504, 2.5]]),
        ("a\n1,5\n2\n", {"separator": ";"}, [[1.5], [2]]),
        ("Cars, 2020\nx, mm;y\n1,5;2\n3;4\n", {}, [[1.5, 2], [3, 4]]),
        ("sep=;\na;b\n1;2\n", {}, [[1, 2]]),
    ],
)
def test_what_can_be_read_in_one_way_is(tmp_path, text, options, table):
    assert load(tmp_path, text, **options) == table


def test_a_semicolon_in_a_remark_is_no_separator(tmp_path):
    assert load(tmp_path, "a,b,note\n1,2,\n3,4,slow; retry\n", ["a", "b"]) == [[1, 2], [3, 4]]


def test_a_column_of_row_labels_stays_with_a_warning_unless_it_is_named(tmp_path):
    text = ",a,b\n0,1.5,2\n1,3,4\n"
    with pytest.warns(UserWarning, match="index=True"):
        assert load(tmp_path, text) == [[0, 1.5, 2], [1, 3, 4]]
    with warnings.catch_warnings(action="error"):
        assert load(tmp_path, text, index=True) == [[1.5, 2], [3, 4]]
        assert load(tmp_path, text, index=False)[1] == [1, 3, 4]
        assert load(tmp_path, ",a\nfirst,1\n", index=True) == [[1]]


@pytest.mark.parametrize("first", ["1,NA", "nan,1", "?,2.5", "NA,N/A", "1,inf"])
def test_a_first_row_with_a_missing_value_is_no_header(tmp_path, first):
    with pytest.raises(tl.InputError, match="line 1 holds values"):
        load(tmp_path, f"{first}\n2,3\n")


def test_a_header_with_numbers_among_its_names_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="first row holds numbers"):
        assert load(tmp_path, "1.5,oops\n2,3\n") == [[2, 3]]


@pytest.mark.parametrize("seed", range(100))
def test_what_the_csv_module_writes_is_read_back(tmp_path, seed):
    d, text = Draw("table", seed), io.StringIO()
    separator, width = d.pick(",", ";", "\t"), d.int(2, 4)
    mark = "." if separator == "," else d.pick(".", ",")
    names = [d.pick("x{}", "size {}, mm", "a;{}").format(at) for at in range(width)]
    table = np.round(d.random.normal(size=(d.int(1, 30), width)) * 4) / 4
    quoting = csv.QUOTE_ALL if ";" in "".join(names) else csv.QUOTE_MINIMAL
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerows([[d.pick("Cars", "Cars, by size", "A; b")], []] * d.int(0, 1))
    ending = [""] * d.int(0, 1)
    writer.writerow(names + ending)
    writer.writerows([f"{x:g}".replace(".", mark) for x in row] + ending for row in table)
    assert load(tmp_path, text.getvalue()) == table.tolist()


def test_a_name_in_another_case_is_found_unless_two_could_be_meant(tmp_path):
    (path := tmp_path / "t.csv").write_text("Speed,X,x,GAP,Gap\n1,2,3,4,5\n")
    assert tl.data.load_csv(path, ["speed", "x", "X"]).tolist() == [[1, 3, 2]]
    with pytest.raises(tl.InputError, match="should have gap once"):
        tl.data.load_csv(path, ["gap"])
