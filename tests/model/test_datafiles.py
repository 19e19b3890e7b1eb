import pytest
from flint import fmpq

from symbayes.errors import DomainError
from symbayes.model import check_values, read_data, read_model

GRAPH = read_model(
    "x[i] ~ Normal(0, sd=s) for i in 1..n; y[j] ~ Normal(0, sd=s) for j in 1..m; observe x, y\n"
    "matrix A[r, c]; z ~ MvNormal(A @ zeros(c), cov=I(r))"
)


@pytest.fixture
def read(tmp_path):
    def values(content, suffix=".csv"):
        path = tmp_path / f"data{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_data(path, GRAPH)
        checked = check_values(GRAPH, found)
        return {name: checked[name].tolist() if name in GRAPH.layouts else checked[name] for name in found}

    return values


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n0.1,3\n-1234.5,\n",
        "\ufeffx\ty\r\n0.1\t3\r\n-1234.5\r\n",
        "x;y\n0,1;3\n-1.234,5;\n",
        "sep=;\nx;y\n0,1;3\n−1 234,5;\n",
        "x;y\r0,1;3\r-1\u202f234,5;\r",
        'x,y\n"0.1","3"\n"-1,234.5",\n',
        "Trial 7: x, y\n\n X , Y \n\n0.1, 3\n,\n-1.2345e3,\n\n",
        'id,y,note,x\n1,3,"fine, really",.1\n2,,NA,-1234.50\n',
        '{"x": [0.1, -1234.5], "y": [3], "note": null}',
        "Größe;x;y\r\né;0,1;3\r\nü;-1\u00a0234,5;\r\n".encode("cp1252"),
        "x\ty\r\n0.1\t3\r\n-1234.5\r\n".encode("utf-16"),
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == {"x": [fmpq(1, 10), fmpq(-2469, 2)], "y": [3]}


@pytest.mark.parametrize(
    "text",
    [
        '"x"\n"1" 110\n"2" 95\n',
        '"note" "x"\n"7" "a b" 110\n"3" "c" 95\n',
        '"x"\n"1",110\n"2",95\n',
        "x\n1\t110\n2\t95\n",
        "id x\n1 7 110\n2 8 95\n",
        "  id    x \n   7  110 \n   8   95 \n",
        '"X.1","X","x"\n1,1,110\n2,2,95\n',
        'Trial 7\n""\nx\n110\n95\n',
        "X\n110\n95\n",
        "Values of x and y\nx\n110\n95\n",
    ],
)
def test_tables_from_r_and_with_spaces(read, text):
    assert read(text) == {"x": [110, 95]}


def test_a_workbook(read, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me first"])
    for title, rows in {"one": [["Trial 7"], [], ["id", "x"], [1, 0.1], [2, -1234.5]], "two": [["y"], [3]]}.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert read(path.read_bytes(), ".xlsx") == {"x": [fmpq(1, 10), fmpq(-2469, 2)], "y": [3]}
    book.copy_worksheet(sheet).title = "three"
    book.save(path)
    with pytest.raises(DomainError, match="y is in sheet three, and in an earlier sheet"):
        read(path.read_bytes(), ".xlsx")
    with pytest.raises(DomainError, match="not readable as a workbook"):
        read("x\n1\n", ".xlsx")


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("id,x\n1,4\n2,NA\n3,5\n", ["4", None, "5"]),
        ("id,x\n1,4\n2,\n3,5\n", ["4", None, "5"]),
        ('x\n4\n""\n5\n', ["4", None, "5"]),
        ("year,x\n1990,4\n1991,5\n1992,\n", ["4", "5", None]),
        ('{"x": [4, null]}', [4, None]),
    ],
)
def test_a_gap_in_observed_data_is_a_missing_value(tmp_path, text, x):
    (path := tmp_path / "data.csv").write_text(text)
    assert read_data(path, GRAPH) == {"x": x}


def test_one_column_with_decimal_commas(read):
    assert read("x\n1,5\n2,125\n") == {"x": [fmpq(3, 2), fmpq(17, 8)]}


def test_a_label_in_the_data_may_be_a_name_of_the_model(read):
    assert read("group,x\nA,1\nS,2\nB,3\n") == {"x": [1, 2, 3]}


def test_scalars_and_matrices(read):
    assert read("s,A[2],A[1]\n0.5,2,1\n,4,3\n") == {"s": fmpq(1, 2), "A": [[1, 2], [3, 4]]}
    assert read('{"s": 0.5, "A": [[1, 2], [3, 4]], "x": []}', ".json") == {
        "s": fmpq(1, 2),
        "A": [[1, 2], [3, 4]],
        "x": [],
    }


def test_long_numbers_stay_exact(read):
    assert read("x\n1000000000000000000001\n2\n") == {"x": [10**21 + 1, 2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("A.1,A.2\n1,1\n,2\n3,3\n", "row 3, column A.1 is empty"),
        ("A.1,A.2\n1,NA\n", "row 2, column A.2 is 'NA', but only observed data may be missing"),
        ("x,y\n1,none\n", "row 2, column y: 'none' is not a number"),
        ("x\n1 110\n2 125\n", "a row number and a value"),
        ("x\n9 110\n4 125\n", "a row number and a value"),
        ("x y\n9 1 2\n4 3 5\n", "the names of the rows"),
        ('"X","score"\n9,110\n4,125\n', "R's row numbers"),
        ("X\n0\n1\n2\n", "R's row numbers"),
        ("site,x\nA,11\nB,12\nC,16\nSumme,39\nMittel,13\n", r"row 5 \(Summe\) looks like a total"),
        ("site,x\nA,11\nB,12\nC,16\nSumme,39\nQuelle: Amt,\n", r"row 5 \(Summe\) looks like a total"),
        ("site,x\nA,1.1\nB,2.2\nC,4.4\nD,3.3\nSumme,11.1\n", "looks like a total"),
        ("x\n110\n120\n100\n97\n\n427\n", "row 7 looks like a total"),
        ("x y\n1 2\n3\n", "row 3 has 1 of 2 values"),
        ('"X","y"\n1,110\n2,125\n', "R's row numbers"),
        ("id,x\n1,4\n2,5\nSumme,9\n", r"row 4 \(Summe\) looks like a total"),
        ("id,x\n1,4\n2,5\n,9\n", "row 4 looks like a total"),
        ("id,x\n1,4\n2,5\n3,9\nMediana,5\n", "looks like a total"),
        ("site,x\nA,4.5\nB,5.2\n合計,9.7\n", "looks like a total"),
        ("site,x\nA,41.5\nB,5.2\nC,3\nMoyenne,16.57\n", "looks like a total"),
        ('x,y\n"1,234",1\n', "row 2, column x: 1,234 could be 1.234 or 1234"),
        ("x;y\n1.234;2\n", "row 2, column x: 1.234 could be"),
        ("x;y\n1.234;2,5\n", "row 2, column x: 1.234 could be"),
        ("x\n1,234\n", "could be"),
        ("x\n10³\n", "row 2, column x: '10³' is not a number"),
        ("x,y\n1,5,2\n", "row 2 has a value in column 3"),
        ("id,x\n1,4\n2,5\nTotal,9\n", "row 4 is labelled 'Total'"),
        ("id,x\na,4\nb,5\nStd. dev.,0.7\n", "row 4 is labelled 'Std. dev.'"),
        ("id,A.1\n1,4\n2,\n", r"row 3 \(2\) has no value"),
        ("id,x\n1,4\n2,5\nSource: us,\n", r"row 4 \(Source: us\) has no value"),
        ("1,2\nx,y\n3,4\n", "row 1 holds data"),
        ("x,y\n1,2\nx,y\n3,4\n", "row 3, column x"),
        ('x,note\n1,"open\n2,b\n3,c\n', "quote"),
        ("x,x\n1,2\n", "x is given twice"),
        ("u,v\n1,2\n", "no column"),
        ("x,y\n", "no rows"),
        ("s\n1\n2\n", "s is one number"),
        ('{"A": [[1, null]]}', r"A\[1, 2\] is null"),
        ('{"A": [[1, NaN]]}', r"A\[1, 2\]"),
        ('{"x": [1], "x": [2]}', "given twice"),
        ('{"x": [1,]}', "line 1, column"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(DomainError, match=message):
        read(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(DomainError, match="cannot read"):
        read_data(tmp_path / "absent.csv", GRAPH)
